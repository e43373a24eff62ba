import type { Runtime } from '../../core/runtime/runtime.js';
import { RedisConnection } from '../redis-connection.js';
import type { RedisConfig } from '../redis-options.js';
import { DirectiveReconciler } from './directive-reconciler.js';
import { DirectiveStore } from './directive-store.js';
import { MODULE_NAME } from './redis-retry-control.options.js';

/** Unlike pub/sub, polling needs no message from an operator and misses nothing during a reconnection. */
const POLL_INTERVAL_MS = 500;
/** Each write is read back immediately. The limit prevents a busy loop between conflicting writers. */
const MAX_ROUNDS = 4;

/** Reconciles the directives with Redis after each connection, after each local change, and on a timer. */
export class DirectiveSynchronizer {
  private readonly connection: RedisConnection;
  private readonly store: DirectiveStore;
  private readonly reconciler: DirectiveReconciler;
  private lastSync: Promise<void> = Promise.resolve();
  private isSyncQueued = false;
  private pollTimer: NodeJS.Timeout | undefined;
  private unsubscribe: (() => void) | undefined;

  constructor(
    config: RedisConfig,
    private readonly runtime: Runtime,
  ) {
    this.connection = new RedisConnection(config.connection, (error) =>
      runtime.emit({ type: 'fault', policy: MODULE_NAME, source: 'sharing directives', error }),
    );
    this.store = new DirectiveStore(this.connection, config.key);
    this.reconciler = new DirectiveReconciler(runtime);
  }

  /** Waits, with a timeout, for the active directives, so that they apply to the instance's first calls. */
  open(): Promise<void> {
    this.pollTimer = setInterval(() => void this.requestSync(), POLL_INTERVAL_MS).unref();
    this.unsubscribe = this.runtime.subscribe((event) => {
      if (event.type === 'directive' && event.source === 'local') void this.requestSync();
    });
    return this.connection.open(() => this.requestSync());
  }

  /** Waits, with a timeout, until the last local changes are written. */
  close(): Promise<void> {
    clearInterval(this.pollTimer);
    this.unsubscribe?.();
    return this.connection.close(this.requestSync());
  }

  /** Runs one synchronization at a time. Requests that arrive meanwhile share the next one. */
  private requestSync(): Promise<void> {
    if (this.isSyncQueued) return this.lastSync;
    this.isSyncQueued = true;
    return (this.lastSync = this.lastSync.then(() => {
      this.isSyncQueued = false;
      return this.connection.run(() => this.synchronize());
    }));
  }

  private async synchronize(): Promise<void> {
    for (let round = 0; round < MAX_ROUNDS; round++) {
      const writes = this.reconciler.reconcile(await this.store.read());
      if (writes.length === 0) return;
      await Promise.all(writes.map((write) => this.store.compareAndSet(write)));
    }
  }
}

import { channel } from 'node:diagnostics_channel';
import { getGlobalState } from '../../util/global-state.js';
import { DirectiveRegistry } from '../directives/directive-registry.js';
import type { RetryEvent } from '../events.js';
import type { RateLimitStore } from '../limiters/rate-limit/rate-limit-store.js';
import type { CallObserver } from './call-observer.js';
import type { Clock } from './clock.js';
import { defaultServices, type RuntimeServices, SYSTEM_SERVICES } from './runtime-services.js';
import { TimerScheduler } from './timer-scheduler.js';

export type Listener = (event: RetryEvent) => void;

const diagnostics = channel('nestjs-safe-retry');

/** What the policies of one application share: time, randomness, events, directives and shutdown. */
export class Runtime {
  readonly services: RuntimeServices;
  readonly directives: DirectiveRegistry;
  readonly timers: TimerScheduler;
  /** Set by `RedisRateLimitModule`. */
  rateLimitStore: RateLimitStore | undefined;
  isShutDown = false;
  callObserver: CallObserver | undefined = undefined;
  private readonly listeners = new Set<Listener>();
  private openCallCount = 0;
  private idle: PromiseWithResolvers<void> | undefined;

  constructor(services?: Partial<RuntimeServices>) {
    this.services = services ? { ...SYSTEM_SERVICES, ...services } : defaultServices;
    this.directives = new DirectiveRegistry(this.services);
    this.timers = new TimerScheduler(this.services);
  }

  get clock(): Clock {
    return this.services.clock;
  }

  get random(): () => number {
    return this.services.random;
  }

  /** Whether even a first attempt that succeeds needs a `Call`. */
  get observesAttempts(): boolean {
    return this.callObserver !== undefined || this.services.attemptInterceptor !== undefined;
  }

  get hasListeners(): boolean {
    return this.listeners.size > 0 || diagnostics.hasSubscribers;
  }

  /** Listeners run synchronously, in the async context of the call. Returns a function that unsubscribes. */
  subscribe(listener: Listener): () => void {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  emit(event: RetryEvent): void {
    diagnostics.publish(event);
    for (const listener of this.listeners) {
      try {
        listener(event);
      } catch (error) {
        if (event.type !== 'fault') this.emit({ type: 'fault', policy: 'events', source: 'listener', error });
      }
    }
  }

  recordCallOpened(): void {
    this.openCallCount++;
  }

  recordCallClosed(): void {
    if (--this.openCallCount === 0) this.idle?.resolve();
  }

  /**
   * Ends every delay that is longer than `gracePeriodMs`, and every queue unless `drainsQueues` is set. No call gets
   * more than one further attempt.
   */
  shutdown(gracePeriodMs = 0, drainsQueues = false): void {
    this.isShutDown = true;
    this.timers.notifyShutdown(gracePeriodMs, drainsQueues);
  }

  /** Resolves when no call is open. */
  waitUntilIdle(): Promise<void> {
    return this.openCallCount === 0 ? Promise.resolve() : (this.idle ??= Promise.withResolvers()).promise;
  }
}

/** Serves the policies that belong to no application. It is never shut down. */
export const standaloneRuntime = getGlobalState('standalone-runtime', () => new Runtime());

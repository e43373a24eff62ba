import { Yallist } from 'yallist';
import type { RetryEvent } from '../core/events.js';
import type { Runtime } from '../core/runtime/runtime.js';
import { IterableWeakSet } from '../util/iterable-weak-set.js';

const MAX_EVENTS = 10_000;

/**
 * Keeps the latest events of the runtimes that were added. The diagnostics channel would be simpler, but jest shares it
 * between test files, so a subscription would keep each finished file's modules in memory.
 */
export class EventRecorder {
  private events = new Yallist<RetryEvent>();
  private readonly trackedRuntimes = new IterableWeakSet<Runtime>();
  private readonly unsubscribeCallbacks = new WeakMap<Runtime, () => void>();

  get runtimes(): Runtime[] {
    return this.trackedRuntimes.toArray();
  }

  addRuntime(runtime: Runtime): void {
    if (this.unsubscribeCallbacks.has(runtime)) return;
    this.trackedRuntimes.add(runtime);
    this.unsubscribeCallbacks.set(runtime, runtime.subscribe(this.recordEvent));
  }

  getEvents(policy: string | undefined): RetryEvent[] {
    const events = [...this.events];
    return policy === undefined ? events : events.filter((event) => 'policy' in event && event.policy === policy);
  }

  clear(): void {
    this.events = new Yallist();
  }

  stop(): void {
    for (const runtime of this.runtimes) this.unsubscribeCallbacks.get(runtime)?.();
  }

  private readonly recordEvent = (event: RetryEvent): void => {
    if (this.events.push(event) > MAX_EVENTS) this.events.shift();
  };
}

import type { Clock, Timer } from './clock.js';

/**
 * Below this number of waits, one timer for each is cheap. Not sharing also keeps a test that cleared its fake timers
 * from leaving a dead bucket for the calls of the next test.
 */
const MIN_WAITS_TO_SHARE = 1000;

/** A call or an attempt that waits. */
export interface Waiter {
  /** `skippedMs` is how much earlier than requested the clock ended the wait. */
  handleTimeout(skippedMs: number): void;
  /** `canKeepWaiting`: the queues are still draining, so a waiter that would lose its work may stay in its queue. */
  handleShutdown(canKeepWaiting: boolean): void;
}

/** A `'delay'` is a backoff or a `Retry-After` delay. A `'timeout'` limits a wait for something else. */
export type WaitKind = 'delay' | 'timeout';

/** One timer and the waiters that share it. */
interface TimerBucket {
  /** Removing a waiter empties its element, which costs far less than a `Set`. */
  readonly waiters: (Waiter | undefined)[];
  readonly kind: WaitKind;
  readonly dueTime: number;
  waiterCount: number;
  timer: Timer | undefined;
}

export interface TimerEntry {
  readonly bucket: TimerBucket;
  readonly index: number;
}

/** The waits of one runtime. In an outage, those that are due in the same millisecond share a timer. */
export class TimerScheduler {
  private readonly buckets = new Set<TimerBucket>();
  private readonly sharedBuckets = { delay: new Map<number, TimerBucket>(), timeout: new Map<number, TimerBucket>() };
  private waitCount = 0;

  constructor(private readonly services: { readonly clock: Clock }) {}

  /** With a `durationMs` of `Infinity`, only shutdown or `remove` ends the wait. */
  add(waiter: Waiter, kind: WaitKind, durationMs: number): TimerEntry {
    const dueTime = Math.ceil(this.services.clock.now() + durationMs);
    const bucket =
      ++this.waitCount >= MIN_WAITS_TO_SHARE && durationMs < Infinity
        ? this.sharedBuckets[kind].getOrInsertComputed(dueTime, () => this.createBucket(kind, durationMs, dueTime))
        : this.createBucket(kind, durationMs, dueTime);
    bucket.waiterCount++;
    return { bucket, index: bucket.waiters.push(waiter) - 1 };
  }

  remove({ bucket, index }: TimerEntry): void {
    this.waitCount--;
    bucket.waiters[index] = undefined;
    if (--bucket.waiterCount > 0) return;
    if (bucket.timer) this.services.clock.clearTimer(bucket.timer);
    this.buckets.delete(bucket);
    this.stopSharing(bucket);
  }

  /** Ends every wait, except the delays that end within `gracePeriodMs` and, with `drainsQueues`, queued calls. */
  notifyShutdown(gracePeriodMs: number, drainsQueues: boolean): void {
    const endTime = this.services.clock.now() + gracePeriodMs;
    // Each list is read as it is now, because ending one wait can resume another call.
    for (const { waiters, kind, dueTime } of [...this.buckets]) {
      if (kind === 'timeout' || dueTime >= endTime || gracePeriodMs === 0)
        for (const waiter of waiters) waiter?.handleShutdown(drainsQueues && kind === 'timeout');
    }
  }

  private createBucket(kind: WaitKind, durationMs: number, dueTime: number): TimerBucket {
    const { clock } = this.services;
    const bucket: TimerBucket = { waiters: [], kind, dueTime, waiterCount: 0, timer: undefined };
    if (durationMs < Infinity) {
      bucket.timer = clock[kind === 'delay' ? 'setDelay' : 'setTimer'](durationMs, this.fireBucket, bucket);
    }
    this.buckets.add(bucket);
    return bucket;
  }

  private readonly fireBucket = (bucket: TimerBucket): void => {
    this.stopSharing(bucket);
    const skippedMs = Math.max(0, Math.floor(bucket.dueTime - this.services.clock.now()));
    for (const waiter of bucket.waiters) waiter?.handleTimeout(skippedMs);
  };

  private stopSharing(bucket: TimerBucket): void {
    const shared = this.sharedBuckets[bucket.kind];
    if (shared.get(bucket.dueTime) === bucket) shared.delete(bucket.dueTime);
  }
}

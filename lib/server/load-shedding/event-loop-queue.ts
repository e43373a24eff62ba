import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { performance } from 'node:perf_hooks';
import { nextTick } from 'node:process';
import { setImmediate, setTimeout } from 'node:timers';
import { promisify } from 'node:util';
import { Yallist } from 'yallist';
import type { AdmissionRateLimiter } from './admission-rate-limiter.js';

/** How long requests may start before the sockets are polled again. */
const TIME_SLICE_MS = 50;
/** Limits one call of `pollSockets`, so that a continuous stream of new connections cannot starve the handlers. */
const MAX_POLL_MS = 250;
/** A shorter queue does not indicate overload, however slow the handlers are. */
const MIN_QUEUE_LENGTH_TO_SHED = 10;
/** The fraction of its remaining time that a request may wait under overload. Its handler needs the rest. */
const MAX_DEADLINE_WAIT_RATIO = 0.5;
/** A gap in queue processing is a stall if it exceeds this fraction of an entry's `timeoutMs`. */
const MIN_STALL_RATIO = 0.5;

// Captured at import, so that fake timers installed by a test cannot stop the server.
const waitForImmediate = promisify(setImmediate);
const sleep = promisify(setTimeout);
const waitForMicrotasks = promisify(nextTick);

export interface QueueResult {
  readonly waitMs: number;
  /** The limit that the wait exceeded, if any. */
  readonly shedCause?: 'event-loop' | 'deadline';
}

interface QueueEntry {
  readonly enqueuedAt: number;
  readonly timeoutMs: number;
  /** The time from `enqueuedAt` to the request's deadline. */
  readonly remainingMs: number;
  /** `longestGapMs` at `enqueuedAt`. */
  readonly initialGapMs: number;
  readonly resolve: (result: QueueResult) => void;
}

/**
 * Requests that a busy event loop has not read wait in the kernel, where they cannot be timed or rejected. This queue
 * alternates between reading all pending requests and starting the oldest ones for `TIME_SLICE_MS`. While it is empty,
 * requests start synchronously and no timer runs.
 *
 * The longest stall since the queue was last empty does not count towards `timeoutMs`: one slow handler or garbage
 * collection is not overload. Under sustained overload that maximum soon stops growing, so later entries get no credit.
 */
export class EventLoopQueue {
  private readonly entries = new Yallist<QueueEntry>();
  private sliceEnd = 0;
  private isDraining = false;
  private lastProgressAt = 0;
  private pendingWorkMs = 0;
  private longestGapMs = 0;

  constructor(private readonly rateLimiter: AdmissionRateLimiter) {}

  /** Whether a request can start now. If not, the caller must `enqueue` it. */
  tryBypass(): boolean {
    return this.entries.length === 0 && this.tryStart(performance.now());
  }

  /** Resolves when the request can start, or when it has waited too long for `timeoutMs` or `remainingMs`. */
  enqueue(timeoutMs: number, remainingMs: number): Promise<QueueResult> {
    const now = performance.now();
    this.recordProgress(now);
    if (!this.isDraining) void this.drainQueue();
    const { promise, resolve } = Promise.withResolvers<QueueResult>();
    this.entries.push({ enqueuedAt: now, timeoutMs, remainingMs, initialGapMs: this.longestGapMs, resolve });
    return promise;
  }

  private tryStart(now: number): boolean {
    return now < this.sliceEnd && this.rateLimiter.tryAcquire(now);
  }

  private recordProgress(now: number): void {
    // Many running handlers that resume together are load, not a stall.
    const gapMs = now - this.lastProgressAt - this.pendingWorkMs;
    this.lastProgressAt = now;
    this.pendingWorkMs = this.rateLimiter.getPendingWorkMs();
    this.longestGapMs = this.entries.length === 0 ? 0 : Math.max(this.longestGapMs, gapMs);
  }

  private async drainQueue(): Promise<void> {
    this.isDraining = true;
    // The rest of the current event loop iteration polls no sockets.
    await waitForImmediate();
    while (this.entries.length > 0) {
      await pollSockets();
      this.sliceEnd = performance.now() + TIME_SLICE_MS;
      // Each handler runs until it waits for I/O before the next entry is evaluated.
      while (this.dequeueOldest()) await waitForMicrotasks();
      const isRateLimited = this.entries.length > 0 && performance.now() < this.sliceEnd;
      if (isRateLimited) await sleep(1);
    }
    this.isDraining = false;
  }

  private dequeueOldest(): boolean {
    const oldest = this.entries.head?.value;
    if (!oldest) return false;
    const now = performance.now();
    this.recordProgress(now);
    const waitMs = now - oldest.enqueuedAt;
    const shedCause = this.getShedCause(oldest, waitMs);
    if (!shedCause && !this.tryStart(now)) return false;
    this.entries.shift();
    oldest.resolve({ waitMs, shedCause });
    return true;
  }

  private getShedCause(entry: QueueEntry, waitMs: number): QueueResult['shedCause'] {
    if (waitMs >= entry.remainingMs) return 'deadline';
    if (this.entries.length < MIN_QUEUE_LENGTH_TO_SHED) return undefined;
    const gapMs = this.longestGapMs - entry.initialGapMs;
    const overloadWaitMs = gapMs > entry.timeoutMs * MIN_STALL_RATIO ? waitMs - gapMs : waitMs;
    if (overloadWaitMs > entry.timeoutMs) return 'event-loop';
    return overloadWaitMs > entry.remainingMs * MAX_DEADLINE_WAIT_RATIO ? 'deadline' : undefined;
  }
}

/**
 * Runs event loop iterations until one accepts no connection. One iteration reads every open connection, but accepts
 * only one new connection, which is read in the next.
 */
async function pollSockets(): Promise<void> {
  const deadline = performance.now() + MAX_POLL_MS;
  let hasAccepted: boolean;
  const onConnection = (): boolean => (hasAccepted = true);
  subscribe('net.server.socket', onConnection);
  do {
    hasAccepted = false;
    await waitForImmediate();
  } while (hasAccepted && performance.now() < deadline);
  unsubscribe('net.server.socket', onConnection);
}

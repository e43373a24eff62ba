import { isTimeoutFailure } from '../../classification/timeout.js';
import { MAX_TIMER_MS } from '../options/schemas.js';
import { getRandomBetween, type RuntimeServices } from '../runtime/runtime-services.js';
import { LatencyMonitor } from './latency-monitor.js';
import {
  type BudgetedCall,
  type Deferral,
  type ResolvedBudgetOptions,
  type RetryBudget,
  UNTIMED,
} from './retry-budget.js';

/** One timeout empties a bucket of the default size, because a client with a low rate sees few of them in an overload. */
const TOKENS_PER_TIMEOUT = 10;
/** Lets some retries probe during a pause. Otherwise it would never end if only retries can succeed. */
const TOKENS_PER_ARRIVAL = 0.01;
/** After this long without an arrival, a pause no longer describes the dependency. */
const IDLE_TIMEOUT_MS = 30_000;
/** Arrivals have stopped after this many mean intervals without one. */
const IDLE_INTERVAL_COUNT = 30;
/** Arrivals have not stopped if this share of the open calls arrived during one deferral. */
const MAX_NEW_CALL_SHARE = 0.1;
/** A longer deferral lowers the peak after an outage, but delays the call's recovery. */
const MAX_DELAY_FACTOR = 3;
/** Beyond this number, a call is deferred only within its own schedule, as when the heap is short. */
const MAX_DEFERRED_COUNT = 100_000;

/** The default budget: a circuit breaker for retries only, which defers them while it is paused. */
export class DeferringBudget implements RetryBudget {
  readonly isStrict = false;
  isTimingCalls = false;
  queuedCount = 0;
  /** Before a pause, the failures that are still tolerated. During a pause, the retries that may run. */
  private tokens: number;
  private isPaused = false;
  private pausedAt = 0;
  /** Whether two calls have been open together since the pause began or its backlog drained. A sequential caller cannot build up a load. */
  private hasConcurrentCalls = false;
  private lastArrivalAt = 0;
  private arrivalCount = 0;
  /** The duration of the latest timed failure other than a timeout. */
  private rejectionMs = 0;
  private readonly latency = new LatencyMonitor();

  constructor(
    private readonly options: ResolvedBudgetOptions,
    private readonly partition: { readonly openCount: number; readonly consecutiveFailureCount: number },
    private readonly services: RuntimeServices,
  ) {
    this.tokens = options.burst;
  }

  get isExhausted(): boolean {
    return this.isPaused && !this.isIdle(this.services.clock.now());
  }

  get tokenCount(): number {
    return this.isPaused && !this.isExhausted ? this.options.burst : this.tokens;
  }

  recordArrival(): void {
    if (!this.isTimingCalls) return;
    const now = this.services.clock.now();
    if (this.isIdle(now)) this.resume(now);
    this.lastArrivalAt = now;
    this.arrivalCount++;
    this.hasConcurrentCalls ||= this.partition.openCount > 1;
    if (this.isPaused) this.addTokens(TOKENS_PER_ARRIVAL);
  }

  recordAttemptStart(isRetry: boolean): number {
    // Whole numbers only: V8 would store a fraction in a heap object for each attempt.
    return isRetry || this.isTimingCalls ? Math.floor(this.services.clock.now()) : UNTIMED;
  }

  /** Runs on every successful call, so it must stay this small. */
  recordSuccess(startedAt: number, isRetry: boolean): void {
    if (!this.isTimingCalls) this.tokens = this.options.burst;
    else if (startedAt !== UNTIMED) this.recordTimedSuccess(startedAt, isRetry);
  }

  recordFailure(startedAt: number, isRetry: boolean, isTimeout: boolean): void {
    const isTimed = startedAt !== UNTIMED;
    if (isTimeout && isTimed) this.latency.recordTimeout(startedAt, this.services.clock.now());
    else if (isTimed) this.rejectionMs = Math.floor(this.services.clock.now()) - startedAt;
    if (isTimeout && !(isTimed && this.latency.isOvertaken(startedAt))) this.takeTokens(TOKENS_PER_TIMEOUT);
    else this.takeTokens(isRetry ? 2 : 1);
  }

  request(call: BudgetedCall): void {
    if (!this.isPaused || !this.hasConcurrentCalls || call.holdsTransaction) return call.retry();
    const now = this.services.clock.now();
    const wasDeferred = call.deferral?.attemptCount === call.attemptCount;
    const deferral = (call.deferral = wasDeferred ? call.deferral! : this.createDeferral(call));
    const delayMs = this.computeDelay(call, deferral, now);
    // A call's first retry is deferred at least once, because the arrivals during that time show whether they stopped.
    const canDrain = wasDeferred || call.attemptCount > 1 || delayMs <= 0;
    if (canDrain && this.haveArrivalsStopped(deferral, now)) {
      // Once the backlog has drained, the next caller is alone again.
      this.hasConcurrentCalls = this.queuedCount > 0;
      return call.retry();
    }
    if (this.tokens >= 1) {
      this.tokens--;
      return call.retry();
    }
    if (delayMs <= 0) return this.allowsFinalAttempt(call, deferral) ? call.retry() : call.deny();
    deferral.totalMs += delayMs;
    deferral.arrivalCountBefore = this.arrivalCount;
    this.queuedCount++;
    call.deferRetry(delayMs, this.handleDeferralEnd);
  }

  private recordTimedSuccess(startedAt: number, isRetry: boolean): void {
    const { latency } = this;
    const now = this.services.clock.now();
    if (!latency.isSlow(startedAt, now)) {
      latency.recordFastSuccess(startedAt, now, this.isPaused);
      this.resume(now);
    } else if (!latency.isOvertaken(startedAt)) {
      // If the limit expired now, the deferred retries would all join the dependency's queue.
      if (this.queuedCount > 0) latency.renewLimit(now);
      this.takeTokens(TOKENS_PER_TIMEOUT);
      if (!isRetry) this.addTokens(this.options.ratio);
    }
  }

  private takeTokens(count: number): void {
    if (this.isPaused || (this.tokens -= count) > 0) return;
    this.tokens = 0;
    this.isPaused = this.isTimingCalls = true;
    this.pausedAt = this.lastArrivalAt = this.services.clock.now();
    this.hasConcurrentCalls = this.partition.openCount > 1;
  }

  private addTokens(count: number): void {
    this.tokens = Math.min(this.tokens + count, this.options.burst);
  }

  private resume(now: number): void {
    this.tokens = this.options.burst;
    this.isPaused = false;
    this.isTimingCalls = this.latency.hasLimit(now);
  }

  private isIdle(now: number): boolean {
    return now - this.lastArrivalAt > IDLE_TIMEOUT_MS;
  }

  /** The retries of a finite batch cannot sustain a load, and no first attempt would show that the dependency is back. */
  private haveArrivalsStopped({ arrivalCountBefore }: Deferral, now: number): boolean {
    const { openCount } = this.partition;
    const meanIntervalMs = (this.lastArrivalAt - this.pausedAt) / openCount;
    return (
      now - this.lastArrivalAt >= IDLE_INTERVAL_COUNT * meanIntervalMs &&
      this.arrivalCount - arrivalCountBefore < MAX_NEW_CALL_SHARE * openCount
    );
  }

  /** A long schedule is checked so rarely that one slow response would otherwise cost the call its only chance. */
  private allowsFinalAttempt(call: BudgetedCall, { totalMs }: Deferral): boolean {
    const isResponding = this.partition.consecutiveFailureCount === 0;
    return isResponding && totalMs > this.options.maxWait && !isTimeoutFailure(call.error, call.failure!);
  }

  private createDeferral({ deferral, attemptCount, previousDelay }: BudgetedCall): Deferral {
    return {
      totalMs: deferral?.totalMs ?? 0,
      attemptCount,
      arrivalCountBefore: this.arrivalCount,
      scheduleMs: 0,
      scheduledAttemptCount: 0,
      lastScheduledDelayMs: previousDelay,
    };
  }

  /** Returns 0 or less if the call may not wait any longer. */
  private computeDelay(call: BudgetedCall, deferral: Deferral, now: number): number {
    const { maxWait } = this.options;
    const { totalMs } = deferral;
    const { previousDelay, options } = call;
    // A delay of about the length of the pause releases its backlog at about the rate of arrivals. The share of
    // `totalMs` keeps an old backlog spread out when a pause ends and starts again.
    const spreadMs = Math.min(
      Math.max(now - this.pausedAt, totalMs / 2),
      Math.max(maxWait, MAX_DELAY_FACTOR * options.maxDelay),
      call.remainingTime / 2,
    );
    const jitteredMs = Math.max(spreadMs, previousDelay, 1) * getRandomBetween(this.services, 0.5, 1.5);
    const endMs = totalMs + Math.min(Math.ceil(jitteredMs), MAX_TIMER_MS);
    if (options.maxAttempts === Infinity) return endMs - totalMs;

    const isTimeout = isTimeoutFailure(call.error, call.failure!);
    extendSchedule(call, deferral, endMs, isTimeout ? this.latency.timeoutMs : this.rejectionMs);
    const canExceedSchedule = (): boolean => this.queuedCount < MAX_DEFERRED_COUNT && this.services.hasSpareHeap();
    const { scheduleMs } = deferral;
    const limitMs = scheduleMs < Math.min(endMs, maxWait) && canExceedSchedule() ? maxWait : scheduleMs;
    return Math.min(endMs, Math.ceil(limitMs)) - totalMs;
  }

  private readonly handleDeferralEnd = (): void => {
    this.queuedCount--;
  };
}

/** Adds the call's remaining attempts to `scheduleMs` until it reaches `targetMs`, so that a long schedule costs little. */
function extendSchedule(call: BudgetedCall, deferral: Deferral, targetMs: number, attemptDurationMs: number): void {
  while (deferral.scheduleMs < targetMs) {
    const delayMs = call.predictDelay(deferral.scheduledAttemptCount + 1, deferral.lastScheduledDelayMs);
    if (delayMs === undefined) return;
    deferral.scheduledAttemptCount++;
    deferral.lastScheduledDelayMs = delayMs;
    // No timer is shorter than 1 ms.
    deferral.scheduleMs += Math.ceil(attemptDurationMs) + Math.max(1, delayMs);
  }
}

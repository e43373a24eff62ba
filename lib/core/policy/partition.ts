import { CircuitBreaker } from '../limiters/circuit-breaker.js';
import { createLimiters } from '../limiters/create-limiters.js';
import type { Limiter } from '../limiters/limiter.js';
import { RateLimiter } from '../limiters/rate-limit/rate-limiter.js';
import type { ResolvedOptions } from '../options/resolved-options.js';
import type { HedgingState } from '../retry/hedging.js';
import { DeferringBudget } from '../retry/deferring-budget.js';
import { type RetryBudget, UNTIMED } from '../retry/retry-budget.js';
import { StrictBudget } from '../retry/strict-budget.js';
import type { Runtime } from '../runtime/runtime.js';

/** A policy's state for one partition key. */
export class Partition {
  readonly budget: RetryBudget | undefined;
  /** In the order in which an attempt acquires their permits. */
  readonly limiters: readonly Limiter[];
  readonly circuitBreaker: CircuitBreaker | undefined;
  /** Calls that have no result yet. A stream that has emitted has one. */
  openCount = 0;
  readonly rateLimiter: RateLimiter | undefined;
  consecutiveFailureCount = 0;
  /** Created by the first call that has `hedging`. */
  hedging: HedgingState | undefined;
  onIdle: (() => void) | undefined;
  /** Streams that have emitted, and so are not open calls, but that may still hold a concurrency permit. */
  private streamCount = 0;

  constructor(
    readonly key: string | undefined,
    options: ResolvedOptions,
    private readonly runtime: Runtime,
  ) {
    const { budget } = options;
    if (budget)
      this.budget = budget.strict
        ? new StrictBudget(budget, runtime.services)
        : new DeferringBudget(budget, this, runtime.services);
    this.limiters = createLimiters(options, { runtime, policyName: options.name, partitionKey: key });
    this.circuitBreaker = this.limiters.find((limiter) => limiter instanceof CircuitBreaker);
    this.rateLimiter = this.limiters.find((limiter) => limiter instanceof RateLimiter);
  }

  get isIdle(): boolean {
    return this.openCount === 0 && this.streamCount === 0;
  }

  openCall(): void {
    this.openCount++;
    this.runtime.recordCallOpened();
  }

  closeCall(): void {
    this.openCount--;
    if (this.isIdle) this.onIdle?.();
    this.runtime.recordCallClosed();
  }

  openStream(): void {
    this.streamCount++;
  }

  closeStream(): void {
    this.streamCount--;
    if (this.isIdle) this.onIdle?.();
  }

  /** `startedAt` comes from `RetryBudget.recordAttemptStart`. */
  recordSuccess(startedAt: number, isRetry: boolean): void {
    this.consecutiveFailureCount = 0;
    this.budget?.recordSuccess(startedAt, isRetry);
  }

  recordFailure(startedAt: number, isRetry: boolean, isTimeout: boolean): void {
    this.consecutiveFailureCount++;
    this.budget?.recordFailure(startedAt, isRetry, isTimeout);
  }

  /** Closes a call whose first attempt succeeded. */
  recordFastPathSuccess(): void {
    this.closeCall();
    this.recordSuccess(UNTIMED, false);
  }
}

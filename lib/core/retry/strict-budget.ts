import type { Clock } from '../runtime/clock.js';
import { type BudgetedCall, type ResolvedBudgetOptions, type RetryBudget, UNTIMED } from './retry-budget.js';

/** Each such period without a failure adds a token. A refill during failures would add up over a large fleet. */
const REFILL_PERIOD_MS = 5000;

/** The classic token bucket: each call adds `ratio`, and a retry without a token is cancelled. */
export class StrictBudget implements RetryBudget {
  readonly isStrict = true;
  readonly isTimingCalls = false;
  readonly queuedCount = 0;
  private tokens: number;
  private refilledAt = 0;
  private consecutiveTimeoutCount = 0;

  constructor(
    private readonly options: ResolvedBudgetOptions,
    private readonly services: { readonly clock: Clock },
  ) {
    this.tokens = options.burst;
  }

  get isExhausted(): boolean {
    return this.tokenCount < 1;
  }

  get tokenCount(): number {
    this.refill(this.services.clock.now());
    return this.tokens;
  }

  recordArrival(): void {}

  recordAttemptStart(): number {
    return UNTIMED;
  }

  recordSuccess(_startedAt: number, isRetry: boolean): void {
    this.consecutiveTimeoutCount = 0;
    if (!isRetry) this.addTokens(this.options.ratio);
  }

  recordFailure(_startedAt: number, isRetry: boolean, isTimeout: boolean): void {
    const now = this.services.clock.now();
    this.refill(now);
    this.refilledAt = now;
    if (!isRetry) this.addTokens(this.options.ratio);
    // Consecutive timeouts indicate an overload, which each retry would prolong.
    if (isTimeout && ++this.consecutiveTimeoutCount > this.options.burst) this.tokens = 0;
  }

  request(call: BudgetedCall): void {
    if (this.isExhausted) return call.deny();
    this.tokens--;
    call.retry();
  }

  private addTokens(count: number): void {
    this.tokens = Math.min(this.tokens + count, this.options.burst);
  }

  private refill(now: number): void {
    const periodCount = Math.max(0, Math.floor((now - this.refilledAt) / REFILL_PERIOD_MS));
    this.addTokens(periodCount);
    this.refilledAt += periodCount * REFILL_PERIOD_MS;
  }
}

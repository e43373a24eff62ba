import type { Failure } from '../../classification/failure.js';
import { createOptionGroup } from '../options/option-group.js';
import { booleanSchema, createFiniteSchema, delaySchema } from '../options/schemas.js';

export const BUDGET_OPTIONS = createOptionGroup(
  { ratio: 0.1, burst: 10, maxWait: 10_000, strict: false },
  { ratio: createFiniteSchema(0), burst: createFiniteSchema(0), maxWait: delaySchema, strict: booleanSchema },
);

export type ResolvedBudgetOptions = ReturnType<typeof BUDGET_OPTIONS.merge>;

/** The start time of an attempt that the budget does not time. */
export const UNTIMED = -1;

/** What the default budget stores on a call from its first deferral. */
export interface Deferral {
  /** The sum of the call's deferrals. */
  totalMs: number;
  /** The attempt that the fields below belong to. They are reset after each retry. */
  attemptCount: number;
  /** The budget's count of arrivals at the start of the latest deferral. */
  arrivalCountBefore: number;
  /** How long the call's next `scheduledAttemptCount` attempts and their delays would take without a budget. */
  scheduleMs: number;
  scheduledAttemptCount: number;
  lastScheduledDelayMs: number;
}

/** A call whose retry is due. The budget responds with `retry`, `deferRetry` or `deny`. */
export interface BudgetedCall {
  readonly options: { readonly maxAttempts: number; readonly maxDelay: number };
  readonly attemptCount: number;
  readonly error: unknown;
  readonly failure: Failure | undefined;
  readonly previousDelay: number;
  /** Milliseconds until the call's deadline. */
  readonly remainingTime: number;
  /** Whether the caller keeps a database transaction open while the call waits. Read it in the call's context. */
  readonly holdsTransaction: boolean;
  deferral: Deferral | undefined;
  /** The delay that would follow if the next `attemptCount` attempts failed, or `undefined` if the call would end. */
  predictDelay(attemptCount: number, previousDelay: number): number | undefined;
  retry(): void;
  /** Requests the retry again after `delayMs`. `onEnd` runs however the wait ends. */
  deferRetry(delayMs: number, onEnd: () => void): void;
  deny(): void;
}

/** Limits the retries of one partition. docs/retry-budget.md has the rules. */
export interface RetryBudget {
  readonly isStrict: boolean;
  /** While it is true, calls must skip the fast path, which reports neither arrivals nor start times. */
  readonly isTimingCalls: boolean;
  /** Whether retries are being withheld, because the dependency is down or overloaded. */
  readonly isExhausted: boolean;
  readonly tokenCount: number;
  readonly queuedCount: number;
  recordArrival(): void;
  /** Returns the `startedAt` for the attempt's outcome, which may be `UNTIMED`. */
  recordAttemptStart(isRetry: boolean): number;
  recordSuccess(startedAt: number, isRetry: boolean): void;
  recordFailure(startedAt: number, isRetry: boolean, isTimeout: boolean): void;
  request(call: BudgetedCall): void;
}

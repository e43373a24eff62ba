import type { Failure, FailureKind } from '../../classification/failure.js';
import type { GiveUpEvent, RetryAttemptEvent } from '../events.js';
import type { Priority } from '../priority.js';
import type { GiveUpReason } from '../reasons.js';
import type { JitterMode } from '../retry/backoff.js';

/* eslint-disable @typescript-eslint/no-explicit-any -- callbacks name the types of their own errors and arguments */

/** Milliseconds, or text such as `'500ms'`, `'2s'` or `'5m'`. */
export type Duration = number | string;
/** A number, or its text as it comes from the environment. */
export type Numeric = number | string;
export type { Priority };
export type PartitionKey = string | number | undefined;

export interface FailureContext {
  readonly kind: FailureKind;
  /** Whether the built-in rules would retry this failure. */
  readonly retryable: boolean;
  /** The number of the attempt that failed, from 1. */
  readonly attempt: number;
}

/** An error class, a `code`, an HTTP status or a synchronous predicate. */
export type FailureMatcher =
  (abstract new (...args: any[]) => unknown) | string | number | ((error: any, context: FailureContext) => boolean);

export interface BudgetOptions {
  /** Retries allowed per successful call while the dependency is slow, or per call with `strict`. Default 0.1. */
  ratio?: Numeric;
  /** Tokens that failures can use before retries pause, or saved retries with `strict`. Default 10. */
  burst?: Numeric;
  /** How long a call may be deferred if its own schedule is shorter, in ms or as text. Default `'10s'`. */
  maxWait?: Duration;
  /** Cancel the retries beyond `ratio` of the calls instead of delaying them. Default false. */
  strict?: boolean;
}

export interface AdaptiveThrottleOptions {
  /** Calls sent per call that the dependency accepts, before any is rejected locally. Default 2. */
  k?: Numeric;
  /** How far back calls are counted, in ms or as text. Default `'7s'`. */
  window?: Duration;
}

export interface CircuitBreakerOptions {
  /** The share of failed attempts that opens the circuit, above 0 and up to 1. Default 0.5. */
  failureRate?: Numeric;
  /** Attempts that the window must hold before the circuit can open. Default 20. */
  minCalls?: Numeric;
  /** How far back attempts are counted, in ms or as text. Default `'10s'`. */
  window?: Duration;
  /** The minimum time until a probe, in ms or as text. Default `'10s'`. */
  openFor?: Duration;
}

export interface ConcurrencyOptions {
  /** Attempts that may run at once. Default 10. */
  limit?: Numeric;
  /** Calls that may wait for a permit. Default 10,000. */
  queue?: Numeric;
  /** How long a call waits for a permit, in ms or as text. Default `'60s'`. */
  maxWait?: Duration;
  /** When a stream releases its permit. Default `'end'`. */
  releaseOn?: 'end' | 'first-value';
}

export interface HedgingOptions {
  /** How long an attempt runs before a hedge starts, in ms or as text. Default: a high quantile of recent latencies. */
  delay?: Duration;
  /** Hedges for each attempt. Default 1. */
  maxHedges?: Numeric;
  /** Hedges earned per successful call, above 0 and up to 1. Default 0.05. */
  maxExtraLoad?: Numeric;
}

export interface RateLimitOptions {
  /** The attempts, or the total cost, allowed in each `interval`. No default. */
  limit: Numeric;
  /** In ms or as text. Default `'1s'`. */
  interval?: Duration;
  /** How much of `limit` can start together after an idle period. Default 1, which spaces attempts evenly. */
  burst?: Numeric;
  /** How long an attempt may wait for its permit, in ms or as text. In a list, the lowest applies. Default `'60s'`. */
  maxWait?: Duration;
  /** All instances share the limit, through `RedisRateLimitModule`. Default false. */
  shared?: boolean;
  /** The estimated cost of an attempt, or a function that computes it from the call's arguments. Default 1. */
  cost?: Numeric | ((this: any, ...args: any[]) => number);
}

/** Options that keep state about a dependency. They belong to the policy that owns that state. */
export interface LimiterOptions {
  /** Paces retries when many calls fail together. Default on. */
  budget?: boolean | BudgetOptions;
  /** Rejects a share of the calls locally while the dependency rejects most. Default off. */
  adaptiveThrottle?: boolean | AdaptiveThrottleOptions;
  /** Rejects all calls for a while after many have failed. Default off. */
  circuitBreaker?: boolean | CircuitBreakerOptions;
  /** Limits the attempts that run at once. Default off. */
  concurrency?: boolean | Numeric | ConcurrencyOptions;
  /** Paces attempts to stay under one or several limits. A number is a limit per second. Default off. */
  rateLimit?: false | Numeric | RateLimitOptions | readonly RateLimitOptions[];
  /** A `Retry-After` delay that one call receives makes the partition's other calls wait too. Default false. */
  shareRetryAfter?: boolean;
  /** Gets a decorated method's arguments, and returns the key under which state is kept. Default: one state for all. */
  partitionBy?: (...args: any[]) => PartitionKey;
}

/** Options that any call site may override. */
export interface CallSiteOptions {
  /** The label in logs and metrics. Default: the registered name, the policy's class, or `Class.method`. */
  name?: string;
  /** Calls in total, the first included, or `Infinity`. Default 4. */
  maxAttempts?: Numeric;
  /** The first delay, in ms or as text. Default 500. */
  initialDelay?: Duration;
  /** Each delay is this many times the last; 1 gives a fixed interval. Default 2. */
  multiplier?: Numeric;
  /** The longest delay that the schedule gives, in ms or as text. Default `'30s'`. */
  maxDelay?: Duration;
  /** The jitter mode. Default `'proportional'`, which is x0.5 to x1.5. */
  jitter?: JitterMode | { add: Duration };
  /** A custom schedule: the delay in ms after attempt `attemptNumber`, used without jitter. Default none. */
  backoff?: (attemptNumber: number, failure: Failure) => number;
  /** Running the operation twice is harmless, so `ambiguous` failures are retried too. Default false. */
  idempotent?: boolean;
  /** Retry these failures and no others. Default: the built-in rules. */
  retryOn?: FailureMatcher | readonly FailureMatcher[];
  /** Never retry these. Wins over all else, and adds to what is inherited. Default none. */
  neverRetryOn?: FailureMatcher | readonly FailureMatcher[];
  /** Return true to reject a result and try again, for polling. Default none. */
  retryOnResult?: (result: any) => boolean;
  /** A `Retry-After` delay above this ends the call at once, in ms or as text. Default `'60s'`. */
  maxRetryAfter?: Duration;
  /** The time limit of one attempt, in ms or as text. Default none (`Infinity`). */
  attemptTimeout?: Duration;
  /** The time limit of the whole call, delays included, in ms or as text. Default none (`Infinity`). */
  totalTimeout?: Duration;
  /** The longest time between two values of a stream, in ms or as text. Default none (`Infinity`). */
  idleTimeout?: Duration;
  /** Starts a second attempt while an idempotent call's attempt is slow. Default off. */
  hedging?: boolean | HedgingOptions;
  /** Also retry what an inner policy has given up on. Default false. */
  retryNested?: boolean;
  /** A subscription that stays up this long restores the attempts, in ms or as text. Default never. */
  resetAttemptsAfter?: Duration;
  /** Awaited after each delay. `attempt` is the one that failed, and a throw ends the call. Default none. */
  beforeRetry?: (this: any, context: { error: any; attempt: number; args: any[] }) => unknown;
  /** Observes each retry as its delay starts. Default none. */
  onRetry?: (this: any, event: RetryAttemptEvent) => unknown;
  /** Observes each call that fails. Default none. */
  onGiveUp?: (this: any, event: GiveUpEvent) => unknown;
  /** Gives the result of a call that failed, unless it was `permanent` or `aborted`. Default none. */
  fallback?: (this: any, error: any, context: { args: any[]; reason: GiveUpReason }) => unknown;
  /** Runs `fallback` only for these failures, which may be `permanent`. Default: all but `permanent` and `aborted`. */
  fallbackOn?: FailureMatcher | readonly FailureMatcher[];
  /** A tag by which a directive or a server can block these calls. Default none. */
  feature?: string;
  /** A tag that says which calls to reject first. Default `'normal'`. */
  priority?: Priority;
}

export interface RetryOptions extends CallSiteOptions, LimiterOptions {}

/** Options that make sense for every policy of an application at once. */
export type RetryDefaults = Omit<RetryOptions, 'name' | 'idempotent' | 'fallback' | 'fallbackOn' | 'retryOnResult'>;

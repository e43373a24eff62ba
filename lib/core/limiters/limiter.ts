import type { Failure } from '../../classification/failure.js';
import type { HeaderMap } from '../../classification/retry-after.js';
import type { BreakerState } from '../events.js';
import type { Priority } from '../priority.js';
import type { Rejection } from '../reasons.js';
import type { BackoffOptions } from '../retry/backoff.js';
import type { Runtime } from '../runtime/runtime.js';
import type { WaitKind } from '../runtime/timer-scheduler.js';
import type { CostInput, RatePermit } from './rate-limit/rate-permit.js';

/** What an attempt showed about the dependency. A `permanent` failure is `healthy`; a cancellation, `inconclusive`. */
export type Outcome = 'healthy' | 'failed' | 'inconclusive';

export type AttemptKind = 'initial' | 'retry' | 'hedge';

export type LimiterDecision = 'granted' | 'queued' | Rejection;

/** The partition that a limiter belongs to. */
export interface LimiterContext {
  readonly runtime: Runtime;
  readonly policyName: string;
  readonly partitionKey: string | undefined;
}

/** An attempt, as a limiter sees it. A `hedge` that is queued is dequeued at once. */
export interface LimiterTask {
  readonly kind: AttemptKind;
  readonly options: Pick<BackoffOptions, 'jitter'> & {
    readonly priority: Priority;
    readonly rateLimit?: unknown;
    readonly maxRetryAfter: number;
    readonly maxAttempts: number;
    readonly shareRetryAfter: boolean;
  };
  /** Milliseconds until the call's `totalTimeout`. */
  readonly remainingTime: number;
  /** The nearest deadline of an enclosing attempt or request that is still open, on the runtime's clock. */
  readonly inheritedDeadline: number;
  /** The retry-related headers of the attempt's last HTTP response. Readable until `release` returns. */
  readonly responseHeaders: HeaderMap | undefined;
  concurrencyPermit: object | undefined;
  findEnclosingPermit(isMatch: (permit: object) => boolean): object | undefined;
  /** Set before `release`, if the attempt failed. */
  readonly failure: Failure | undefined;
  /** A driver with `deferCall` runs a job, which must not wait in its worker. */
  readonly driver: { readonly request: CostInput; readonly deferCall?: unknown };
  /** Whether the operation was started. A task can be granted and then stopped before that. */
  readonly hasStarted: boolean;
  /** Set by the rate limiter. */
  ratePermit: RatePermit | undefined;
  /** Starts the timer of a task that is being queued. `onTimeout` must grant it, reject it, or start another timer. */
  startQueueTimer(kind: WaitKind, durationMs: number, onTimeout: (task: LimiterTask) => void): void;
  /** Gives a queued task its permit. The task calls `dequeue`, and continues in the async context of its call. */
  grant(): void;
  reject(rejection: Rejection): void;
}

/** The limiters' part of a policy's stats. */
export interface LimiterStats {
  circuitBreaker?: { readonly state: BreakerState };
  /** `refusalRate` is the probability that a `normal` call is rejected. */
  adaptiveThrottle?: { readonly refusalRate: number };
  concurrency?: { readonly running: number; readonly queued: number };
  /** `wait` is the expected wait of a new `normal` call in ms. `degraded` is true while a shared limit has no Redis. */
  rateLimit?: { readonly queued: number; readonly wait: number; readonly degraded: boolean };
}

/** Grants the permits that an attempt needs before it starts. */
export interface Limiter {
  /** Whether a stream keeps the permit after its first value. */
  readonly isHeldWhileStreaming?: boolean;
  /** After returning `'queued'`, the limiter calls `task.grant()` or `task.reject()` once. */
  acquire(task: LimiterTask): LimiterDecision;
  /** Called once for each queued task when it stops waiting, for whatever reason. */
  dequeue?(task: LimiterTask): void;
  /** Called after a later limiter has queued a task that this one granted. False restarts the task's admission. */
  isPermitValid?(task: LimiterTask): boolean;
  /** Called once for each granted task. `stillRunning` is an operation that was cancelled. It never rejects. */
  release(task: LimiterTask, outcome: Outcome, stillRunning?: Promise<unknown>): void;
  /** Merges this partition into `stats`: counts add up, and other values are those of the worst partition. */
  addStats?(stats: LimiterStats): void;
}

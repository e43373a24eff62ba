import type { Failure } from '../../classification/failure.js';
import type { OneShotInput } from '../context/one-shot-inputs.js';
import type { GiveUpReason, Rejection } from '../reasons.js';
import type { FailureEvaluation } from '../retry/retry-decision.js';
import type { AttemptTask } from './attempt-task.js';
import type { Attempt } from './attempt.js';

/** The work of a call. `this` and `args` are those of a decorated method. */
export type Operation<R> = (this: unknown, attempt: Attempt, args: unknown[] | undefined) => R;

/** What the caller passed. */
export interface CallInput {
  readonly signal: AbortSignal | undefined;
  /** The `this` of the hooks. */
  readonly self?: unknown;
  /** The `args` that the hooks get. */
  readonly args?: unknown[];
  /** The call's `cost` option. */
  readonly cost?: unknown;
  /** The streams and iterators among `args`. */
  readonly oneShotInputs?: readonly OneShotInput[];
}

export interface CallRequest<R> extends CallInput {
  readonly operation: Operation<R>;
}

/** What earlier runs of a deferred call have left. */
export interface CallProgress {
  readonly nextAttempt: Attempt;
  readonly previousDelay: number;
  /** How much of `totalTimeout` is used. That limits the delays, but not the next attempt. */
  readonly elapsedMs: number;
  /** The error of the previous attempt, if there was one. */
  readonly error: unknown;
}

/** Runs one kind of operation and delivers its result to the caller. It has no retry logic. */
export interface Driver<T> {
  readonly request: CallInput;
  /** Whether repeating the operation is harmless only within this call. Default: whether the key was read. */
  readonly reliesOnKey?: boolean;
  /** For a stream: whether its consumer expects a `single` sequence of values, or accepts a new one after a retry. */
  readonly streamKind?: 'single' | 'repeatable';
  /** The operation is known to change nothing, as an HTTP GET. */
  readonly isRead?: boolean;
  /** False if two attempts must not overlap, even though the call is idempotent. Default true. */
  readonly allowsHedging?: boolean;
  /** Starts the operation in the attempt's scope, and later reports to `task` in the caller's context. */
  startAttempt(task: AttemptTask<T>): void;
  /** Stops listening to the operation. Returns a promise that never rejects if the operation may still be running. */
  cancelAttempt(task: AttemptTask<T>): Promise<unknown> | undefined;
  rejectCall(error: unknown): void;
  runFallback(fallback: () => unknown): void;
  /** Returns the driver's own reason why a retry after `delayMs` cannot work. */
  getRetryBlocker?(delayMs: number, failure: Failure): GiveUpReason | undefined;
  /** Called for each failed attempt. Returning true exempts the attempt from `maxAttempts`. */
  waiveAttempt?(evaluation: FailureEvaluation): boolean;
  /** If present, the call ends instead of waiting or being rejected, and the driver arranges a later attempt. */
  deferCall?(cause: { error: unknown; delayMs: number } | Rejection): void;
}

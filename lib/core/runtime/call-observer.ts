import type { FailureKind } from '../../classification/failure.js';

/** A call is `rejected` if a limiter or a directive stopped it before any attempt. A fallback does not change it. */
export type CallOutcome = 'success' | 'failure' | 'rejected' | 'cancelled';

/** One call or attempt that has ended. For a stream, that is at its first value. */
export interface Measurement {
  readonly policyName: string;
  readonly outcome: CallOutcome;
  /** Set for the outcome `failure`. */
  readonly failureKind: FailureKind | undefined;
  /** Whether the call was retried, or the attempt is a retry. */
  readonly retried: boolean;
  /** For a call, it includes delays and queues. */
  readonly durationMs: number;
}

/** Receives every call and attempt of a runtime, also those that succeed. Its methods must not throw. */
export interface CallObserver {
  recordCall(measurement: Measurement): void;
  recordAttempt(measurement: Measurement): void;
}

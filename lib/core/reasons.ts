/** Why an attempt was not allowed to start. */
export type RefusalReason =
  | 'circuit-open'
  | 'adaptive-throttle'
  | 'queue-full'
  | 'queue-timeout'
  | 'shared-retry-after'
  | 'outage'
  | 'rate-limit'
  | 'paused'
  | 'feature-blocked'
  | 'total-timeout'
  | 'shutdown';

/** The decision of a limiter or a directive that an attempt must not start. */
export interface Rejection {
  readonly reason: RefusalReason;
  /** Milliseconds until an attempt may be allowed, if that is known. */
  readonly retryAfter?: number;
  /** Present if the attempt can never be allowed. The call then fails with `error`, as a permanent failure. */
  readonly fatal?: { readonly error: unknown };
}

/** The policy does not retry this kind of failure, so it used no retries on it, and an outer policy still may. */
const NON_RETRYABLE_REASONS = [
  'not-retryable',
  'not-idempotent',
  'retry-on',
  'never-retry-on',
  'already-emitted',
  'not-replayable',
  'aborted-transaction',
  'hook-failed',
  'aborted',
] as const;

/** Why a call ended without a result. */
export type GiveUpReason =
  | (typeof NON_RETRYABLE_REASONS)[number]
  | RefusalReason
  | 'max-attempts'
  | 'max-retry-after'
  | 'budget'
  | 'nested'
  | 'period';

export function isNonRetryableReason(reason: GiveUpReason): boolean {
  return (NON_RETRYABLE_REASONS as readonly string[]).includes(reason);
}

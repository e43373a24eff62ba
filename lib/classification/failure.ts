export const FAILURE_KINDS = [
  'transient',
  'throttled',
  'server',
  'ambiguous',
  'quota',
  'permanent',
  'aborted',
  'unknown',
] as const;

/** The category of a failure, which determines whether a retry is safe and useful. */
export type FailureKind = (typeof FAILURE_KINDS)[number];

/** The result of `classifyFailure`. */
export interface Failure {
  readonly kind: FailureKind;
  /** The delay that the server requested, in milliseconds. */
  readonly retryAfter?: number;
  /** The HTTP status. */
  readonly status?: number;
  /** The driver's own code, such as `ECONNREFUSED` or `40001`. */
  readonly code?: string;
  /** The HTTP method in upper case, if the error shows one. */
  readonly method?: string;
  /** The kind that the status alone shows, where `x-should-retry: false` has made the failure `permanent`. */
  readonly underlying?: FailureKind;
  /** In events only: what the attempt did that makes the failure `ambiguous`, such as `POST sent, 502`. */
  readonly evidence?: string;
}

/** The kind that a failure would have without `x-should-retry: false`, which must not hide an `ambiguous` status. */
export function getUnderlyingKind({ kind, underlying }: Failure): FailureKind {
  return underlying ?? kind;
}

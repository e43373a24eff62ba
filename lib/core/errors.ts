import { annotateFailure } from '../classification/mark-failure.js';
import type { RefusalReason } from './reasons.js';

/** An option is wrong, or a policy cannot be found. */
export class RetryConfigError extends Error {
  override readonly name = 'RetryConfigError';

  constructor(message: string) {
    super(message);
    annotateFailure(this, 'permanent');
  }
}

/**
 * Has the shape of the `http-errors` package, which Nest's default exception filter answers with its status and
 * message. So the message names no policy, whose name may be that of a class and method.
 */
abstract class StatusError extends Error {
  readonly statusCode: number;
  readonly expose = true;

  constructor(
    readonly status: number,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
    this.statusCode = status;
  }
}

/** A running attempt timed out, and may have taken effect. `cause` is the last real failure, an inner call's included. */
export class RetryTimeoutError extends StatusError {
  override readonly name = 'RetryTimeoutError';

  constructor(
    readonly policy: string,
    /** The option whose timeout expired. */
    readonly limit: 'attemptTimeout' | 'totalTimeout' | 'idleTimeout' | 'requestTimeout',
    options?: ErrorOptions,
  ) {
    super(504, `The call exceeded its ${limit}`, options);
    annotateFailure(this, 'ambiguous');
  }
}

/** The call was rejected locally, and no attempt ran. */
export class CallRejectedError extends StatusError {
  override readonly name = 'CallRejectedError';

  constructor(
    readonly policy: string,
    readonly reason: RefusalReason,
    /** Milliseconds until a call may be allowed, if that is known. */
    readonly retryAfter?: number,
  ) {
    super(503, `The call was refused: ${reason}`);
    annotateFailure(this, 'throttled', { retryAfter });
  }
}

/** `retryOnResult` rejected every result. */
export class RetryResultError<T = unknown> extends Error {
  override readonly name = 'RetryResultError';
  declare readonly lastResult: T;

  constructor(
    readonly policy: string,
    lastResult: T,
  ) {
    super(`A call of "${policy}" ended before retryOnResult accepted a result`);
    // Not enumerable, so that a logger which prints the error does not print the user's data.
    Object.defineProperty(this, 'lastResult', { value: lastResult });
  }
}

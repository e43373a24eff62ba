import ms from 'ms';
import { getErrorChain } from './error-chain.js';
import { FAILURE_KINDS, type Failure, type FailureKind } from './failure.js';
import { getGlobalState } from '../util/global-state.js';
import { isObject } from '../util/properties.js';

interface Mark extends Pick<Failure, 'kind' | 'retryAfter'> {
  /** The application set it, so it applies to the whole attempt. */
  readonly isFromUser: boolean;
}

export const RETRIED_KINDS: readonly FailureKind[] = ['transient', 'throttled', 'server', 'unknown'];

const marks = getGlobalState('failure-marks', () => new WeakMap<object, Mark>());

/**
 * Sets the failure kind of `error` without modifying it, and returns it: `throw markFailure(error, 'permanent')`.
 * A later mark replaces an earlier one. A thrown primitive cannot carry a mark: wrap it in an `Error`.
 */
export function markFailure<E>(
  error: E,
  kind: FailureKind,
  options?: {
    /** The minimum delay before a retry, in milliseconds or as text such as `'2s'`. Default: the error's `Retry-After` delay. */
    retryAfter?: number | string;
  },
): E {
  if (!FAILURE_KINDS.includes(kind)) {
    throw new TypeError(`markFailure: unknown kind "${kind}". Use one of ${FAILURE_KINDS.join(', ')}`, {
      cause: error,
    });
  }
  if (!isObject(error)) {
    // An unmarked primitive is retried too. Dropping a mark that forbids a retry could repeat a side effect.
    if (RETRIED_KINDS.includes(kind)) return error;
    throw new TypeError('markFailure: only an object can be marked. Wrap the value: new Error(message, { cause })', {
      cause: error,
    });
  }
  marks.set(error, { kind, retryAfter: parseRetryAfterOption(options?.retryAfter), isFromUser: true });
  return error;
}

/** Sets the kind of one step's `error` for the library. Unlike `markFailure`, it does not overrule other effects. */
export function annotateFailure<E>(error: E, kind: FailureKind, options?: { retryAfter?: number }): E {
  if (isObject(error)) marks.set(error, { kind, retryAfter: options?.retryAfter, isFromUser: false });
  return error;
}

/** Whether the application marked `error`, or one of its causes, as `kind`. */
export function hasUserMark(error: unknown, kind: FailureKind): boolean {
  return getErrorChain(error).some((cause) => getMark(cause)?.isFromUser && getMark(cause)?.kind === kind);
}

export function getMark(error: unknown): Mark | undefined {
  return marks.get(error as object);
}

/** `retryAfter` is often copied from a response, so an invalid value is ignored: throwing would hide the original error. */
function parseRetryAfterOption(retryAfter: number | string | undefined): number | undefined {
  const delayMs = typeof retryAfter === 'string' ? ms((retryAfter.trim() || 'none') as ms.StringValue) : retryAfter;
  return typeof delayMs === 'number' && delayMs >= 0 ? delayMs : undefined;
}

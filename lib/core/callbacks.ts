import { RetryConfigError } from './errors.js';

export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as { then?: unknown } | null | undefined)?.then === 'function';
}

export function noop(): void {}

/** Converts a predicate's result to a boolean. A promise is always truthy, so it throws instead of counting as true. */
export function assertNotPromise(result: unknown): boolean {
  return Boolean(
    requireSynchronousResult(result, 'A retry predicate returned a promise. Return true or false instead.'),
  );
}

/** Returns `result`, or throws `message` if it is a promise, whose rejection is then handled. */
export function requireSynchronousResult(result: unknown, message: string): unknown {
  if (!isThenable(result)) return result;
  result.then(undefined, noop);
  throw new RetryConfigError(message);
}

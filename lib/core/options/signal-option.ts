import { RetryConfigError } from '../errors.js';

/** Goes by shape, since polyfills and test sandboxes have classes of their own. `place` names the value in an error. */
export function validateSignal(value: unknown, description: string): AbortSignal | undefined {
  if (value === undefined || value === null) return undefined;
  const candidate = value as Partial<AbortSignal & AbortController>;
  if (typeof candidate.aborted === 'boolean' && candidate.addEventListener) return value as AbortSignal;
  // The value itself stays out of the message: it is an argument, and may be a secret.
  throw new RetryConfigError(
    candidate.signal && candidate.abort
      ? `${description} is an AbortController. Pass its signal.`
      : `${description} is of type ${typeof value}. Pass an AbortSignal there, or nothing.`,
  );
}

/** The signal in the `{ signal }` that `user` was given. */
export function getSignalOption(
  options: { signal?: unknown } | undefined,
  errorPrefix: string,
): AbortSignal | undefined {
  if (!options) return undefined;
  if ((options as Partial<AbortSignal>).addEventListener) {
    throw new RetryConfigError(`${errorPrefix} was given a bare signal. Pass { signal }.`);
  }
  return options.signal === undefined ? undefined : validateSignal(options.signal, `${errorPrefix}: signal`);
}

import { parseRetryDelay } from '../../classification/retry-after.js';
import { RETRY_AFTER_JITTER_RATIO } from '../../core/retry/backoff.js';
import { defaultServices, getRandomBetween } from '../../core/runtime/runtime-services.js';
import { DEFAULT_OPTIONS } from '../../core/options/resolved-options.js';

/** Returns a random whole number of seconds from `delayMs` to 1.25 times `delayMs`, both rounded up. */
export function getJitteredSeconds(delayMs: number): number {
  const minSeconds = Math.ceil(delayMs / 1000);
  const jitteredMaxSeconds = Math.ceil(minSeconds * (1 + RETRY_AFTER_JITTER_RATIO));
  // Clients give up on a delay above `maxRetryAfter`, so jitter must not cross that limit.
  const maxSeconds =
    delayMs < DEFAULT_OPTIONS.maxRetryAfter
      ? Math.min(jitteredMaxSeconds, DEFAULT_OPTIONS.maxRetryAfter / 1000)
      : jitteredMaxSeconds;
  return Math.min(Math.floor(getRandomBetween(defaultServices, minSeconds, maxSeconds + 1)), maxSeconds);
}

/** Adds jitter to a `Retry-After` value that the application set. A date remains a date. */
export function jitterRetryAfter<T>(value: T): T | string {
  const text = String(value).trim();
  const delayMs = parseRetryDelay(new Map([['retry-after', text]]), 503);
  if (!delayMs) return value;
  const seconds = getJitteredSeconds(delayMs);
  const isDate = text.includes(':');
  return isDate ? new Date((Math.ceil(Date.now() / 1000) + seconds) * 1000).toUTCString() : String(seconds);
}

import { getRandomBetween, type RandomSource } from '../runtime/runtime-services.js';

export type JitterMode = 'proportional' | 'full' | 'equal' | 'decorrelated' | 'none';

export interface BackoffOptions {
  readonly initialDelay: number;
  readonly multiplier: number;
  readonly maxDelay: number;
  readonly jitter: JitterMode | { add: number };
}

/** Many clients get the same `Retry-After` delay, so each extends it by up to this ratio. */
export const RETRY_AFTER_JITTER_RATIO = 0.25;

/**
 * Returns the minimum and maximum delay after attempt `attemptNumber`. The range is capped at `maxDelay` before a value
 * is drawn from it, because capping the value would make many delays equal to `maxDelay`.
 */
export function getDelayRange(options: BackoffOptions, attemptNumber: number, previousDelay: number): [number, number] {
  const { initialDelay, multiplier, maxDelay, jitter } = options;
  // The power overflows to Infinity, and 0 * Infinity is NaN.
  const base = initialDelay && Math.min(initialDelay * multiplier ** (attemptNumber - 1), maxDelay);
  switch (jitter) {
    case 'proportional':
      return [base / 2, Math.min(base * 1.5, maxDelay)];
    case 'full':
      return [0, base];
    case 'equal':
      return [base / 2, base];
    case 'decorrelated':
      return [Math.min(initialDelay, maxDelay / 2), Math.min(Math.max(previousDelay, initialDelay) * 3, maxDelay)];
    case 'none':
      return [base, base];
    default: {
      const max = Math.min(base + jitter.add, maxDelay);
      return [Math.max(max - jitter.add, Math.min(base, maxDelay / 2)), max];
    }
  }
}

/** Returns at least `retryAfterMs`. The jitter leaves the attempt half of the `remainingMs` that follow the delay. */
export function addRetryAfterJitter(
  source: RandomSource,
  { jitter }: Pick<BackoffOptions, 'jitter'>,
  retryAfterMs: number,
  remainingMs: number,
): number {
  if (jitter === 'none' || retryAfterMs >= remainingMs) return retryAfterMs;
  const maxJitterMs = Math.min(retryAfterMs * RETRY_AFTER_JITTER_RATIO, (remainingMs - retryAfterMs) / 2);
  return retryAfterMs + getRandomBetween(source, 0, maxJitterMs);
}

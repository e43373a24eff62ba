import { getDelayRange } from '../core/retry/backoff.js';
import { RetryConfigError } from '../core/errors.js';
import type { ResolvedOptions } from '../core/options/resolved-options.js';

const MAX_ATTEMPT_COUNT = 1_000_000;
const MAX_LISTED_ATTEMPTS = 20;

/** Milliseconds. */
export interface Range {
  readonly min: number;
  readonly max: number;
}

/** Its times hold if every earlier attempt fails at once. */
interface PlannedAttempt {
  readonly attempt: number;
  readonly wait: Range;
  readonly start: Range;
  /** False if the total timeout may end the call before it. */
  readonly isCertain: boolean;
}

export interface Schedule {
  /** The first 20 attempts, and the last if there is one. */
  readonly attempts: PlannedAttempt[];
  readonly mostAttempts: number;
  /** The sum of the longest waits. */
  readonly worstWait: number;
  /** With attempts that each run until they time out. Infinity if nothing limits them. */
  readonly worstTotal: number;
}

export function computeSchedule(options: ResolvedOptions): Schedule {
  const { maxAttempts, attemptTimeout, totalTimeout } = options;
  if (maxAttempts > MAX_ATTEMPT_COUNT && maxAttempts !== Infinity) {
    throw new RetryConfigError('explain: maxAttempts can be up to 1,000,000 here, or Infinity.');
  }
  const zeroRange = { min: 0, max: 0 };
  let last: PlannedAttempt = { attempt: 1, wait: zeroRange, start: zeroRange, isCertain: true };
  const attempts = [last];
  while (last.attempt < Math.min(maxAttempts, MAX_ATTEMPT_COUNT)) {
    const [min, max] = getDelayRange(options, last.attempt, last.wait.max).map(Math.floor) as [number, number];
    const start = { min: last.start.min + min, max: last.start.max + max };
    if (start.min >= totalTimeout) break;
    last = {
      attempt: last.attempt + 1,
      wait: { min, max: Math.min(max, totalTimeout - last.start.min) },
      start: { min: start.min, max: Math.min(start.max, totalTimeout) },
      isCertain: start.max < totalTimeout,
    };
    if (last.attempt <= MAX_LISTED_ATTEMPTS) attempts.push(last);
  }

  const isUnbounded = maxAttempts === Infinity && last.attempt === MAX_ATTEMPT_COUNT;
  if (!isUnbounded && last.attempt > MAX_LISTED_ATTEMPTS) attempts.push(last);
  const mostAttempts = isUnbounded ? Infinity : last.attempt;
  const worstWait = isUnbounded && last.wait.max > 0 ? totalTimeout : last.start.max;
  const worstTotal = Math.min(worstWait + mostAttempts * attemptTimeout, totalTimeout);
  return { attempts, mostAttempts, worstWait, worstTotal };
}

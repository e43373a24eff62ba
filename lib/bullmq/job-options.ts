import { Backoffs, type Job } from 'bullmq';
import { isOptionSet, type ParsedOptions } from '../core/options/resolved-options.js';
import { MAX_TIMER_MS } from '../core/options/schemas.js';
import type { ResolvedPolicy } from '../core/policy/resolved-policy.js';
import { getWorker } from './job-state.js';

/** A policy that sets one of these has its own backoff schedule. */
const SCHEDULE_OPTIONS = ['initialDelay', 'multiplier', 'backoff'] as const;

/** Returns `policy` with the job's `attempts` and built-in `backoff` in place of the library's built-in defaults. */
export function applyJobOptions(policy: ResolvedPolicy, job: Job): ResolvedPolicy {
  const { options } = policy;
  const overrides: { -readonly [K in keyof ParsedOptions]: ParsedOptions[K] } = {};
  // BullMQ stores 0 for a job that does not set `attempts`.
  const attempts = Math.ceil(job.opts.attempts ?? 0);
  if (attempts > 0 && !isOptionSet(options, 'maxAttempts')) overrides.maxAttempts = attempts;
  const backoff = getEffectiveBackoff(policy, job);
  if (backoff && backoff.type in Backoffs.builtinStrategies) {
    overrides.backoff = (attemptNumber) => Backoffs.calculate(backoff, attemptNumber, new Error(), job) as number;
    if (!isOptionSet(options, 'maxDelay')) overrides.maxDelay = MAX_TIMER_MS;
  }
  return Object.keys(overrides).length > 0 ? policy.withOptions(overrides) : policy;
}

/** Returns whether the job's delays come from the worker's `backoffStrategy`. That may be async, so BullMQ calls it. */
export function usesCustomBackoff(policy: ResolvedPolicy, job: Job): boolean {
  const backoff = getEffectiveBackoff(policy, job);
  return !!backoff && !(backoff.type in Backoffs.builtinStrategies) && !!getWorker(job).opts.settings?.backoffStrategy;
}

function getEffectiveBackoff({ options }: ResolvedPolicy, job: Job): ReturnType<typeof Backoffs.normalize> {
  if (!job.opts.backoff || SCHEDULE_OPTIONS.some((name) => isOptionSet(options, name))) return undefined;
  return Backoffs.normalize(job.opts.backoff);
}

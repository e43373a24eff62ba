import type { Job } from 'bullmq';
import type { Attempt } from '../core/execution/attempt.js';
import { getSignalOption } from '../core/options/signal-option.js';
import { parseFields } from '../core/options/parse-fields.js';
import type { Duration } from '../core/options/retry-options.js';
import { delaySchema } from '../core/options/schemas.js';
import { runDetached } from '../core/context/scope.js';
import { RetryConfigError } from '../core/errors.js';
import { DerivedPolicyResolver } from '../core/policy/policy-resolver.js';
import { type CallOptions, type RetryPolicy, getResolver } from '../core/policy/retry-policy.js';
import { JobDriver } from './job-driver.js';

const DEFAULT_MAX_OUTAGE_MS = 15 * 60_000;

export interface BullmqRetryOptions {
  /**
   * How long jobs wait in the queue for a failing dependency without using attempts, in milliseconds or as text. With 0,
   * every failure uses an attempt. Default `'15m'`.
   */
  readonly maxOutage?: Duration;
}

export interface BullmqRetry {
  /**
   * Makes one attempt at a job. Return its promise from the processor: BullMQ then completes the job, fails it, or delays
   * it. The job's own `attempts` and `backoff` apply unless the policy sets its own.
   */
  run<T>(job: Job, operation: (attempt: Attempt) => T | PromiseLike<T>, options?: CallOptions): Promise<T>;
}

/** Retries BullMQ jobs by a policy, with the delays stored in the queue. The queue and the worker need no options. */
export function bullmqRetry(policy: RetryPolicy, options: BullmqRetryOptions = {}): BullmqRetry {
  const resolver = new DerivedPolicyResolver(getResolver(policy, 'bullmqRetry()'), { retryNested: true });
  const { maxOutage = DEFAULT_MAX_OUTAGE_MS } = parseFields<{ maxOutage: number }>(
    { maxOutage: delaySchema },
    options,
    'bullmqRetry()',
  );
  return {
    async run(job, operation, callOptions = {}) {
      validateJob(job);
      if (typeof operation !== 'function') {
        throw new RetryConfigError('bullmqRetry().run needs a function that starts the work, after the job.');
      }
      const signal = getSignalOption(callOptions, 'bullmqRetry().run');
      const resolved = await resolver.resolve();
      return runDetached(() => new JobDriver(resolved, job, operation, { ...callOptions, signal }, maxOutage).runJob());
    },
  };
}

function validateJob(job: Partial<Job> | undefined): void {
  // A sandboxed processor has a copy of the job, so it cannot pass the retry delay to the worker.
  if (typeof job?.moveToFailed !== 'function') {
    throw new RetryConfigError(
      "bullmqRetry().run needs the Job that a processor was given, in the worker's own process and not in a sandbox.",
    );
  }
  if (job.stalledCounter === undefined) {
    throw new RetryConfigError('bullmqRetry() needs BullMQ 5.50 or later, which says whether a job has stalled.');
  }
}

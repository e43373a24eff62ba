import { createHash } from 'node:crypto';
import { DelayedError, type Job, type Worker } from 'bullmq';
import { Attempt } from '../core/execution/attempt.js';

/** The errors of a processor that has moved its job itself. BullMQ also recognises them by name. */
const MOVE_ERROR_NAMES = new Set<unknown>(['DelayedError', 'WaitingError', 'WaitingChildrenError']);
const RATE_LIMIT_MESSAGE = 'bullmq:rateLimitExceeded';

/** An attempt whose number and idempotency key are the same in every process. */
export class JobAttempt extends Attempt {
  override readonly number: number;

  constructor(private readonly job: Job) {
    super();
    this.number = job.attemptsMade + 1;
  }

  /** Dependencies store this key, so its derivation must not change. */
  override get idempotencyKey(): string {
    return createHash('sha256').update(getJobKey(this.job)).digest('hex').slice(0, 32);
  }
}

/** Includes the job's creation time, because ids are reused after a queue is obliterated. */
export function getJobKey({ queueQualifiedName, id, timestamp }: Job): string {
  return `${queueQualifiedName}:${id}:${timestamp}`;
}

/** Returns the worker that fetched `job`. */
export function getWorker(job: Job): Worker {
  return (job as unknown as { queue: Worker }).queue;
}

/**
 * Makes the worker retry `job` when the processor throws, after `delayMs` or else after the job's own backoff. The worker
 * reads `opts` from this object, and stores the error, the attempt count and the delay atomically.
 */
export function scheduleRetry(job: Job, delayMs: number | undefined): void {
  job.opts.attempts = Math.max(job.opts.attempts ?? 0, job.attemptsMade + 2);
  if (delayMs !== undefined) job.opts.backoff = { type: 'fixed', delay: delayMs };
}

export function disableRetry(job: Job): void {
  job.opts.attempts = job.attemptsMade + 1;
}

/** Delays `job` without counting an attempt. */
export async function requeueJob(job: Job, delayMs: number): Promise<never> {
  // If the move fails, its error must not fail the job.
  scheduleRetry(job, delayMs);
  await job.moveToDelayed(Date.now() + delayMs, job.token);
  throw new DelayedError();
}

export function wasMoved(error: unknown): boolean {
  const { name, message } = Object(error) as Partial<Error>;
  return MOVE_ERROR_NAMES.has(name) || message === RATE_LIMIT_MESSAGE;
}

/** BullMQ stores only the message of the previous attempt's error. `job.retry()` clears it. */
export function getPreviousError(job: Job): Error | undefined {
  return job.attemptsMade > 0 && typeof job.failedReason === 'string' ? new Error(job.failedReason) : undefined;
}

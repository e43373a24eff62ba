import { type Job, Queue } from 'bullmq';
import { annotateFailure } from '../classification/mark-failure.js';
import { noop } from '../core/callbacks.js';
import { getWorker } from './job-state.js';

/** Only the newest log lines are searched. A record that is not found makes the stall ambiguous, which is safe. */
const MAX_LOG_LINES = 1000;
const LOG_PREFIX = 'nestjs-safe-retry: ';

// These texts are stored in the queue, and later versions must recognise them.
const formatStallMessage = (count: number): string =>
  `The job stalled (stall ${count}), so its attempt may have taken effect`;
const formatWaitingLine = (run: number): string => `${LOG_PREFIX}run ${run} is waiting to start`;
const formatStoppedWaitingLine = (run: number): string => `${LOG_PREFIX}run ${run} is no longer waiting`;
const formatStallHandledLine = (count: number): string => `${LOG_PREFIX}stall ${count} was handled`;

/**
 * Returns the failure of an attempt whose worker died. Returns `undefined` if the attempt had not started, or if the
 * stall was handled before. BullMQ never resets `stalledCounter`, so each stall is recorded twice: in `stacktrace`, which
 * `keepLogs` cannot trim, and in the job's log, which `job.retry()` on PostgreSQL does not clear.
 */
export async function claimStall(job: Job): Promise<Error | undefined> {
  job.opts.stackTraceLimit = undefined;
  const error = new Error(formatStallMessage(job.stalledCounter));
  error.stack = `Error: ${error.message}`;
  if (job.stacktrace?.includes(error.stack)) return undefined;
  // A worker has no `getJobLogs`, but it has the members that the queue's method uses.
  const { logs } = await Queue.prototype.getJobLogs.call(getWorker(job), job.id!, -MAX_LOG_LINES, -1);
  const handledLine = formatStallHandledLine(job.stalledCounter);
  if (logs.includes(handledLine)) return undefined;
  // A write can fail after it took effect, so the stall is reported anyway. If the worker dies now, that is a new stall.
  await job.log(handledLine).catch(noop);
  const lastLine = logs.findLast((line) => line.startsWith(LOG_PREFIX));
  if (lastLine === formatWaitingLine(job.attemptsStarted - 1)) return undefined;
  return annotateFailure(Object.assign(error, { code: 'JOB_STALLED' }), 'ambiguous');
}

/**
 * Marks a run that is active in BullMQ but has not started its operation. A run without a marker counts as started, so
 * an attempt that starts immediately costs no write, and a job that a 0.1 worker ran is never repeated.
 */
export class WaitingMarker {
  private written: Promise<unknown> | undefined;

  constructor(private readonly job: Job) {}

  get isSet(): boolean {
    return this.written !== undefined;
  }

  set(): void {
    this.written ??= this.job.log(formatWaitingLine(this.job.attemptsStarted)).catch(noop);
  }

  async clear(): Promise<void> {
    const { written } = this;
    if (!written) return;
    this.written = undefined;
    await written;
    await this.job.log(formatStoppedWaitingLine(this.job.attemptsStarted));
  }

  /**
   * Clears the marker, and returns whether this worker still holds the job's lock. If it does not, another worker may
   * have read the marker and started the operation. The lock is checked last, so that no such read can follow the check.
   */
  async confirmStart(): Promise<boolean> {
    const { job } = this;
    await this.clear();
    return (await job.extendLock(job.token!, getWorker(job).opts.lockDuration!)) > 0;
  }
}

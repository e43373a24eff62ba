import { setTimeout as sleep } from 'node:timers/promises';
import type { Job } from 'bullmq';
import { noop } from '../core/callbacks.js';
import type { AttemptTask } from '../core/execution/attempt-task.js';
import { Call } from '../core/execution/call.js';
import type { CallProgress } from '../core/execution/driver.js';
import { type AsyncOperation, PromiseDriver } from '../core/execution/promise-driver.js';
import type { ResolvedPolicy } from '../core/policy/resolved-policy.js';
import type { CallOptions } from '../core/policy/retry-policy.js';
import type { Rejection } from '../core/reasons.js';
import { addRetryAfterJitter, getDelayRange } from '../core/retry/backoff.js';
import { evaluateFailure, type FailureEvaluation } from '../core/retry/retry-decision.js';
import { getRandomBetween } from '../core/runtime/runtime-services.js';
import { applyJobOptions, usesCustomBackoff } from './job-options.js';
import {
  disableRetry,
  getJobKey,
  getPreviousError,
  JobAttempt,
  requeueJob,
  scheduleRetry,
  wasMoved,
} from './job-state.js';
import { type OutagePermit, requestOutagePermit } from './outage-detector.js';
import { claimStall, WaitingMarker } from './stall-record.js';

/** A rejected job is checked again within this time, so that removing a long pause releases it. */
const MAX_RECHECK_DELAY_MS = 10_000;
/** A worker fetches jobs until it is closed. Holding its slot this long keeps it from requeueing the whole backlog. */
const SHUTDOWN_PAUSE_MS = 500;
/** After this many delays, a decorrelated schedule no longer depends on its start. */
const MAX_REDRAWN_DELAYS = 30;

const START_NOT_CONFIRMED: Rejection = { reason: 'queue-timeout' };

const UNRECOVERABLE: FailureEvaluation = {
  failure: { kind: 'permanent' },
  outcome: 'healthy',
  giveUpReason: 'not-retryable',
};

/** Drives one run of a job on a worker: at most one attempt. Delays are stored in the queue. */
export class JobDriver<T> extends PromiseDriver<T> {
  readonly allowsHedging = false;
  private readonly policy: ResolvedPolicy;
  private readonly call: Call<T>;
  private readonly waitingMarker: WaitingMarker;
  private outagePermit: OutagePermit | undefined;
  private state: 'waiting' | 'confirming' | 'started' | 'settled' = 'waiting';
  private isAttemptWaived = false;

  constructor(
    policy: ResolvedPolicy,
    private readonly job: Job,
    operation: AsyncOperation<T>,
    { signal, partition, cost }: CallOptions,
    private readonly maxOutageMs: number,
  ) {
    super({ operation, signal, args: [job], cost });
    this.policy = applyJobOptions(policy, job);
    this.call = new Call(this.policy, policy.state.getPartition(partition ?? policy.options.partitionBy?.(job)), this);
    this.waitingMarker = new WaitingMarker(job);
  }

  async runJob(): Promise<T> {
    const { job, waitingMarker } = this;
    try {
      let interruption: Error | Rejection | undefined;
      if (job.stalledCounter > 0)
        interruption = await claimStall(job).catch(() => requeueJob(job, this.getRecheckDelay()));
      if (!interruption && this.policy.runtime.isShutDown) {
        waitingMarker.set();
        interruption = await sleep(SHUTDOWN_PAUSE_MS, { reason: 'shutdown' } as const);
      }
      const result = this.run(() => this.call.resume(this.getProgress(), interruption ?? this.acquireOutagePermit()));
      if (this.state === 'waiting') waitingMarker.set();
      const value = await result;
      if (this.state === 'started') this.outagePermit?.recordSuccess();
      return value;
    } finally {
      this.outagePermit?.release();
      await waitingMarker.clear().catch(noop);
    }
  }

  override startAttempt(task: AttemptTask<T>): void {
    if (!this.waitingMarker.isSet) return this.startOperation(task);
    this.state = 'confirming';
    void this.waitingMarker
      .confirmStart()
      .catch(() => false)
      .then((isConfirmed) => {
        if (!task.isRunning) return;
        if (isConfirmed) this.startOperation(task);
        else this.call.reject(START_NOT_CONFIRMED);
      });
  }

  waiveAttempt(evaluation: FailureEvaluation): boolean {
    // The attempt timed out before its operation was called.
    if (this.state === 'confirming') this.call.reject(START_NOT_CONFIRMED);
    else this.isAttemptWaived = this.outagePermit?.recordFailure(evaluation) ?? false;
    return this.isAttemptWaived;
  }

  deferCall(cause: { error: unknown; delayMs: number } | Rejection): void {
    const { job, call, policy } = this;
    this.state = 'settled';
    if ('reason' in cause) return this.resolve(requeueJob(job, this.getRecheckDelay(cause)));
    if (this.isAttemptWaived) return this.resolve(requeueJob(job, cause.delayMs));
    scheduleRetry(job, usesCustomBackoff(policy, job) && !call.history.failure?.retryAfter ? undefined : cause.delayMs);
    this.reject(toErrorObject(cause.error));
  }

  override rejectCall(error: unknown): void {
    this.state = 'settled';
    disableRetry(this.job);
    this.reject(toErrorObject(error));
  }

  override runFallback(fallback: () => unknown): void {
    this.state = 'settled';
    disableRetry(this.job);
    super.runFallback(fallback);
  }

  protected override handleError(task: AttemptTask<T>, error: unknown): void {
    if (!task.isRunning) return;
    if (wasMoved(error)) {
      this.call.cancel(error);
      return this.reject(error);
    }
    if ((error as Partial<Error> | undefined)?.name === 'UnrecoverableError') return task.fail(error, UNRECOVERABLE);
    const evaluation = evaluateFailure(this.policy, error, task.attempt);
    // Shutdown may have closed what the job needs, which looks like a programming error. A server's response does not.
    const isProgrammingError = evaluation.giveUpReason === 'not-retryable' && evaluation.failure.status === undefined;
    if (this.policy.runtime.isShutDown && isProgrammingError) this.call.reject({ reason: 'shutdown' });
    else task.fail(error, evaluation);
  }

  private startOperation(task: AttemptTask<T>): void {
    this.state = 'started';
    super.startAttempt(task);
  }

  private acquireOutagePermit(): Rejection | undefined {
    const { job, policy } = this;
    const decision = requestOutagePermit(this.call.partition, policy.runtime, {
      jobKey: getJobKey(job),
      hasUsedAttempts: job.attemptsMade > 0,
      isFirstRun: job.attemptsStarted <= 1,
      maxOutageMs: this.maxOutageMs,
      maxRetryAfterMs: policy.options.maxRetryAfter,
    });
    if ('reason' in decision) return decision;
    this.outagePermit = decision;
    return undefined;
  }

  private getRecheckDelay({ reason, retryAfter }: Partial<Rejection> = {}): number {
    if (reason === 'outage') return retryAfter!;
    const { runtime, options } = this.policy;
    const maxDelayMs = getRandomBetween(runtime, MAX_RECHECK_DELAY_MS / 2, MAX_RECHECK_DELAY_MS);
    const delayMs = retryAfter ? addRetryAfterJitter(runtime, options, retryAfter, Infinity) : Infinity;
    return Math.ceil(Math.min(delayMs, maxDelayMs));
  }

  private getProgress(): CallProgress {
    const { job } = this;
    const { options, runtime } = this.policy;
    const nextAttempt = new JobAttempt(job);
    // BullMQ does not store the previous delay, from which decorrelated jitter grows, so a similar one is drawn.
    let previousDelay = 0;
    for (let number = 1; number < Math.min(nextAttempt.number, MAX_REDRAWN_DELAYS); number++) {
      previousDelay = getRandomBetween(runtime, ...getDelayRange(options, number, previousDelay));
    }
    const elapsedMs = Date.now() - job.timestamp - (job.opts.delay ?? 0);
    return { nextAttempt, previousDelay, elapsedMs, error: getPreviousError(job) };
  }
}

/** BullMQ reads `message` from the thrown value, and leaves the job active if that throws. */
function toErrorObject(error: unknown): unknown {
  return Object(error) === error ? error : new Error(String(error), { cause: error });
}

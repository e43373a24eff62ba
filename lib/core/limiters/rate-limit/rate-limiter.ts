import { RetryConfigError } from '../../errors.js';
import { MAX_TIMER_MS } from '../../options/schemas.js';
import type { Priority } from '../../priority.js';
import type { Rejection } from '../../reasons.js';
import type { Timer } from '../../runtime/clock.js';
import type { Runtime } from '../../runtime/runtime.js';
import type { Limiter, LimiterContext, LimiterDecision, LimiterStats, LimiterTask } from '../limiter.js';
import { CostCalibration } from './cost-calibration.js';
import { type Costs, getLoadMs } from './gcra.js';
import { LocalPermitSource, type PermitSource } from './permit-source.js';
import type { ResolvedRateLimit } from './rate-limit-options.js';
import { RateLimitQueue } from './rate-limit-queue.js';
import { computeCosts, type CostInput, parseCost, type RatePermit } from './rate-permit.js';
import { type PermitConsumer, SharedPermitSource } from './shared-permit-source.js';

const MAX_QUEUED_COUNT = 100_000;
/** A job waits in its worker only for a delay that is shorter than a round trip through its queue. */
const MAX_JOB_WAIT_MS = 250;
/** A task that was expected to start within `maxWait` gets this long for a late timer or a round trip to the store. */
const QUEUE_TIMEOUT_GRACE_MS = 100;
/** Deferred jobs are spread over at most this time. The job driver checks each job again within it. */
const MAX_JOB_SPREAD_MS = 10_000;
/** A real timer can fire about 1 ms early. One that fires earlier than this was skipped by the test kit. */
const MIN_SKIPPED_MS = 2;

/** Paces the attempts of one partition. However many wait, it uses one timer for the first of them. */
export class RateLimiter implements Limiter, PermitConsumer {
  private readonly runtime: Runtime;
  private readonly policyName: string;
  private readonly errorPrefix: string;
  private readonly source: PermitSource;
  private queue: RateLimitQueue | undefined;
  private calibration: CostCalibration | undefined;
  private timer: Timer | undefined;
  private timerDueTime = Infinity;
  private skippedMs = 0;
  private nextJobTime = 0;
  private isGranting = false;

  constructor(
    private readonly options: ResolvedRateLimit,
    { runtime, policyName, partitionKey }: LimiterContext,
  ) {
    this.runtime = runtime;
    this.policyName = policyName;
    this.errorPrefix = `Retry policy "${policyName}"`;
    this.source =
      options.sharedCount === 0
        ? new LocalPermitSource(options.rates)
        : new SharedPermitSource(options, runtime, this, (request) =>
            runtime.rateLimitStore!.reservePermits(policyName, partitionKey, request),
          );
  }

  get queuedCount(): number {
    return this.queue?.length ?? 0;
  }

  acquire(task: LimiterTask): LimiterDecision {
    let estimates: Costs;
    try {
      estimates = this.getEstimates(task.driver.request);
    } catch (error) {
      return { reason: 'rate-limit', fatal: { error } };
    }
    task.ratePermit = this.createPermit(estimates);
    return this.queuedCount === 0 && this.tryCharge(task.ratePermit, this.getTime(), false)
      ? 'granted'
      : this.enqueue(task);
  }

  /** For the fast path, which never calls `release`. Returns a permit only if it is due and its cost is constant. */
  tryAcquireWithoutTask({ cost }: CostInput): RatePermit | undefined {
    const { constantCosts, sharedCount } = this.options;
    if (!constantCosts || cost !== undefined || sharedCount > 0 || this.calibration || this.queuedCount > 0)
      return undefined;
    return this.source.tryAcquire(constantCosts, this.getTime(), false) ? this.createPermit(constantCosts) : undefined;
  }

  dequeue(task: LimiterTask): void {
    this.queue!.remove(task);
    if (this.queuedCount > 0 || this.isGranting) return;
    this.clearTimer();
    this.source.releaseReservations?.(this.getTime());
  }

  release(task: LimiterTask): void {
    const permit = task.ratePermit!;
    if (!task.hasStarted) {
      // A directive, an abort or an earlier limiter has stopped a task that had its permit.
      this.source.refund(permit.costs, this.getTime());
      this.grantDuePermits();
    } else if (!permit.isReported && permit.costs !== permit.estimates) {
      // The calibration comes from other attempts' reports, and does not hold for one that makes none.
      this.correctCosts(permit, permit.estimates);
    }
  }

  /** Reports an invalid `cost` as an event: throwing would fail an attempt whose work has succeeded. */
  reportCost(permit: RatePermit, cost: unknown): void {
    let actualCost: number;
    try {
      actualCost = parseCost(cost, this.errorPrefix, 'the argument of reportCost');
    } catch (error) {
      return this.runtime.emit({ type: 'fault', policy: this.policyName, source: 'reportCost', error });
    }
    const { isWeighted } = this.options;
    if (!permit.isReported) (this.calibration ??= new CostCalibration(isWeighted)).record(permit.estimates, actualCost);
    permit.isReported = true;
    this.correctCosts(
      permit,
      permit.estimates.map((estimate, index) => (isWeighted[index] ? actualCost : estimate)),
    );
  }

  addStats(stats: LimiterStats): void {
    const { queued = 0, wait = 0, degraded = false } = stats.rateLimit ?? {};
    stats.rateLimit = {
      queued: queued + this.queuedCount,
      wait: Math.max(wait, Math.ceil(this.estimateWait('normal'))),
      degraded: degraded || this.source.isDegraded,
    };
  }

  getQueuedCosts(): Iterable<Costs> {
    return this.getQueue()
      .getCosts()
      .map((estimates) => this.calibrate(estimates));
  }

  grantDuePermits(): void {
    // A synchronous stream ends inside `grant`. Looping here instead of recursing keeps the stack flat.
    if (this.isGranting || this.queuedCount === 0) return;
    this.isGranting = true;
    for (let task; (task = this.queue!.first);) {
      const permit = task.ratePermit!;
      const now = this.getTime();
      if (this.tryCharge(permit, now, true)) task.grant();
      // Another instance's reservation or a corrected cost has made the wait longer than expected.
      else if (now + this.source.estimateWait(undefined, now) > permit.deadline) this.rejectQueuedTask(task);
      else break;
    }
    this.isGranting = false;
    this.clearTimer();
    if (this.queuedCount > 0) this.scheduleGrant();
    else this.source.releaseReservations?.(this.getTime());
  }

  /** Throws if no attempt with this `input` can ever start. */
  private getEstimates(input: CostInput): Costs {
    const { options } = this;
    if (options.sharedCount > 0 && !this.runtime.rateLimitStore) {
      throw new RetryConfigError(
        `${this.errorPrefix}: rateLimit.shared needs RedisRateLimitModule in the application that provides the policy.`,
      );
    }
    return (input.cost === undefined && options.constantCosts) || computeCosts(options, input, this.errorPrefix);
  }

  private createPermit(estimates: Costs): RatePermit {
    return { limiter: this, estimates, costs: estimates, isReported: false, deadline: 0 };
  }

  private calibrate(estimates: Costs): Costs {
    return this.calibration?.calibrate(estimates) ?? estimates;
  }

  private tryCharge(permit: RatePermit, now: number, hasWaited: boolean): boolean {
    permit.costs = this.calibrate(permit.estimates);
    return this.source.tryAcquire(permit.costs, now, hasWaited);
  }

  private correctCosts(permit: RatePermit, costs: Costs): void {
    const differences = costs.map((cost, index) => cost - permit.costs[index]!);
    permit.costs = costs;
    this.source.adjust(differences, this.getTime());
    // Not directly, because the waiting operations would start inside the one that reports.
    if (this.queuedCount > 0) this.scheduleGrant(0);
  }

  private estimateWait(priority: Priority): number {
    return this.source.estimateWait(this.calibrate(this.getQueue().getCostsAhead(priority)), this.getTime());
  }

  private enqueue(task: LimiterTask): LimiterDecision {
    const queue = this.getQueue();
    const waitMs = this.estimateWait(task.options.priority);
    const maxWaitMs = Math.min(this.options.maxWait, task.driver.deferCall ? MAX_JOB_WAIT_MS : Infinity);
    if (waitMs > maxWaitMs || waitMs >= task.remainingTime) return this.createRejection(task, waitMs);
    if (queue.length >= MAX_QUEUED_COUNT) return { reason: 'queue-full', retryAfter: Math.ceil(waitMs) };
    queue.push(task);
    const timeoutMs = Math.max(maxWaitMs, Math.ceil(waitMs) + QUEUE_TIMEOUT_GRACE_MS);
    task.ratePermit!.deadline = this.getTime() + Math.min(timeoutMs, task.remainingTime);
    task.startQueueTimer('timeout', Math.min(timeoutMs, MAX_TIMER_MS), this.rejectQueuedTask);
    if (!this.isGranting) this.scheduleGrant();
    return 'queued';
  }

  private readonly rejectQueuedTask = (task: LimiterTask): void => {
    task.reject(this.createRejection(task, this.source.estimateWait(undefined, this.getTime())));
  };

  /** Gives each deferred job a later time than the previous one, so that they do not all return for the same permit. */
  private createRejection(task: LimiterTask, waitMs: number): Rejection {
    if (!task.driver.deferCall) return { reason: 'rate-limit', retryAfter: Math.ceil(waitMs) };
    const now = this.getTime();
    const delayMs = Math.max(waitMs, Math.min(this.nextJobTime - now, MAX_JOB_SPREAD_MS), 1);
    this.nextJobTime = now + delayMs + getLoadMs(this.options.rates, task.ratePermit!.costs);
    return { reason: 'rate-limit', retryAfter: Math.ceil(delayMs) };
  }

  /** Keeps the current timer if that is due earlier. */
  private scheduleGrant(knownDelayMs?: number): void {
    const now = this.getTime();
    const delayMs = Math.min(knownDelayMs ?? this.source.prepareNextPermit(now), MAX_TIMER_MS);
    // The margin keeps rounding errors from restarting the timer for each queued task.
    if (delayMs === MAX_TIMER_MS || now + delayMs > this.timerDueTime - 0.5) return;
    this.clearTimer();
    this.timerDueTime = now + delayMs;
    // The test kit cannot skip time in the store.
    const method = this.options.sharedCount === 0 ? 'setDelay' : 'setTimer';
    this.timer = this.runtime.clock[method](Math.max(0, Math.ceil(delayMs)), RateLimiter.handleTimer, this);
  }

  private clearTimer(): void {
    if (this.timer) this.runtime.clock.clearTimer(this.timer);
    this.timer = undefined;
    this.timerDueTime = Infinity;
  }

  private getTime(): number {
    return this.runtime.clock.now() + this.skippedMs;
  }

  private getQueue(): RateLimitQueue {
    return (this.queue ??= new RateLimitQueue(this.options.rates.length));
  }

  private static handleTimer(this: void, limiter: RateLimiter): void {
    const earlyMs = limiter.timerDueTime - limiter.getTime();
    if (earlyMs > MIN_SKIPPED_MS && limiter.options.sharedCount === 0) limiter.skippedMs += earlyMs;
    limiter.clearTimer();
    limiter.grantDuePermits();
  }
}

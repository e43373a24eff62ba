import { parseQuotas } from '../../classification/retry-after.js';
import { addRetryAfterJitter } from '../retry/backoff.js';
import type { TimeAndRandomness } from '../runtime/runtime-services.js';
import type { Limiter, LimiterDecision, LimiterTask, Outcome } from './limiter.js';
import { QuotaTracker } from './quota-tracker.js';
import { WaitQueue } from './wait-queue.js';

/** One wrong header must not block a dependency for days. */
const MAX_SHARED_DELAY_MS = 15 * 60_000;
const MAX_QUEUED_COUNT = 100_000;

/** Makes every attempt wait for the `Retry-After` delay, or for the reset of the quota, that one of them received. */
export class SharedRetryAfter implements Limiter {
  private pausedUntil = 0;
  private queuedCount = 0;
  private inFlightCount = 0;
  /** Removed when the dependency turns out not to report a remaining count. */
  private quota: QuotaTracker | undefined = new QuotaTracker();
  /** The queued tasks that the next response may admit. */
  private quotaQueue: WaitQueue<LimiterTask> | undefined;
  private isGranting = false;

  constructor(private readonly services: TimeAndRandomness) {}

  acquire(task: LimiterTask): LimiterDecision {
    const decision = this.decide(task);
    if (decision === 'queued') this.queuedCount++;
    return decision;
  }

  dequeue(task: LimiterTask): void {
    this.queuedCount--;
    this.quotaQueue?.remove(task);
  }

  isPermitValid(): boolean {
    return this.pausedUntil <= this.services.clock.now();
  }

  release(task: LimiterTask, outcome: Outcome): void {
    this.inFlightCount--;
    if (outcome === 'failed' && task.failure?.retryAfter) this.pause(task.failure.retryAfter);
    if (task.responseHeaders || this.quota) this.updateQuota(task, outcome);
    if (this.quotaQueue?.length) this.grantQuotaQueue(this.quotaQueue);
  }

  private pause(delayMs: number): void {
    this.pausedUntil = Math.max(this.pausedUntil, this.services.clock.now() + Math.min(delayMs, MAX_SHARED_DELAY_MS));
  }

  private updateQuota({ responseHeaders, failure }: LimiterTask, outcome: Outcome): void {
    const now = this.services.clock.now();
    const quotas = responseHeaders ? parseQuotas(responseHeaders) : [];
    if (quotas.length === 0) {
      const isConclusive = this.quota?.hasQuota
        ? outcome === 'healthy' && this.quota.isExpired(now)
        : outcome !== 'inconclusive';
      if (isConclusive) this.quota = undefined;
      return;
    }
    // An explicit `Retry-After` is more exact than a reset, which can be the time until a token bucket is full.
    const maxResetMs = failure?.retryAfter ?? Infinity;
    const { remaining, resetMs } = quotas.reduce((lowest, quota) =>
      quota.remaining < lowest.remaining ? quota : lowest,
    );
    for (const quota of quotas)
      if (quota.remaining === 0 && quota.resetMs) this.pause(Math.min(quota.resetMs, maxResetMs));
    // With a count of 0, the pause takes the place of the wait for the reset.
    (this.quota ??= new QuotaTracker()).recordQuota({ remaining, resetMs: remaining === 0 ? 0 : resetMs }, now);
  }

  private grantQuotaQueue(queue: WaitQueue<LimiterTask>): void {
    // A synchronous stream ends inside `grant`. Looping here instead of recursing keeps the stack flat.
    if (this.isGranting) return;
    this.isGranting = true;
    while (queue.first && (!this.isPermitValid() || this.getQuotaDelay(queue.first) === 0))
      this.reconsider(queue.first);
    this.isGranting = false;
  }

  private decide(task: LimiterTask, isQueued = false): LimiterDecision {
    const { pausedUntil, services } = this;
    const retryAfter = pausedUntil && Math.ceil(pausedUntil - services.clock.now());
    if (retryAfter <= 0) {
      this.pausedUntil = 0;
      return this.decideByQuota(task, isQueued);
    }
    const { options, remainingTime } = task;
    if (retryAfter > options.maxRetryAfter || retryAfter >= remainingTime) {
      return { reason: 'shared-retry-after', retryAfter };
    }
    if (!isQueued && this.queuedCount >= MAX_QUEUED_COUNT) return { reason: 'queue-full', retryAfter };
    const delayMs = Math.ceil(addRetryAfterJitter(services, options, retryAfter, remainingTime));
    task.startQueueTimer('delay', delayMs, () => {
      // The pause is over even if the clock ended the delay early.
      if (this.pausedUntil === pausedUntil) this.pausedUntil = 0;
      this.reconsider(task);
    });
    return 'queued';
  }

  private decideByQuota(task: LimiterTask, isQueued: boolean): LimiterDecision {
    const delayMs = this.getQuotaDelay(task);
    if (delayMs === 0) {
      if (this.inFlightCount++ === 0) this.quota?.recordFirstInFlight(this.services.clock.now());
      return 'granted';
    }
    if (!isQueued && this.queuedCount >= MAX_QUEUED_COUNT) return { reason: 'queue-full', retryAfter: delayMs };
    (this.quotaQueue ??= new WaitQueue()).push(task);
    task.startQueueTimer('timeout', delayMs, () => this.reconsider(task));
    return 'queued';
  }

  /** The quota is an estimate, so a task that cannot wait for it starts instead of being rejected. */
  private getQuotaDelay(task: LimiterTask): number {
    if (!this.quota) return 0;
    const delayMs = Math.ceil(this.quota.getDelay(this.inFlightCount, this.services.clock.now()));
    return delayMs > task.options.maxRetryAfter || delayMs >= task.remainingTime ? 0 : delayMs;
  }

  /** Decides again on a queued task. */
  private reconsider(task: LimiterTask): void {
    this.quotaQueue?.remove(task);
    const decision = this.decide(task, true);
    if (decision === 'granted') task.grant();
    else if (decision !== 'queued') task.reject(decision);
  }
}

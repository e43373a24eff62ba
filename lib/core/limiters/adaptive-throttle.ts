import type { Priority } from '../priority.js';
import type { TimeAndRandomness } from '../runtime/runtime-services.js';
import type { Limiter, LimiterDecision, LimiterStats, LimiterTask, Outcome } from './limiter.js';
import { RollingWindow } from './rolling-window.js';

/** Some attempts must always pass, or a recovery would not be detected. */
const MAX_REJECTION_RATE = 0.95;
/** Fewer attempts are no load, and one failure among them would cost a single caller its retries. */
const MIN_ATTEMPT_COUNT = 5;
const RANK: Record<Priority, number> = { critical: 0, normal: 1, background: 2 };

/** Grants about `k` attempts for each that the dependency accepts, higher priorities first, and rejects the others. */
export class AdaptiveThrottle implements Limiter {
  /** One for each priority, by rank. */
  private readonly windows: RollingWindow[];
  private failedAt = -Infinity;

  constructor(
    private readonly options: { readonly k: number; readonly window: number },
    private readonly services: TimeAndRandomness,
  ) {
    this.windows = Object.keys(RANK).map(() => new RollingWindow(options.window, services));
  }

  acquire(task: LimiterTask): LimiterDecision {
    const rate = this.getRejectionRate(task.options.priority);
    if (rate === 0 || this.services.random() >= rate) return 'granted';
    this.countAttempt(task, false);
    return { reason: 'adaptive-throttle' };
  }

  /** An attempt counts when it ends, so that a burst of slow attempts does not look like a burst of rejected ones. */
  release(task: LimiterTask, outcome: Outcome): void {
    if (outcome === 'failed') this.failedAt = this.services.clock.now();
    if (outcome !== 'inconclusive') this.countAttempt(task, outcome === 'healthy');
  }

  addStats(stats: LimiterStats): void {
    const refusalRate = Math.max(stats.adaptiveThrottle?.refusalRate ?? 0, this.getRejectionRate('normal'));
    stats.adaptiveThrottle = { refusalRate };
  }

  private getRejectionRate(priority: Priority): number {
    // Local rejections count as attempts, so without this check they could sustain themselves.
    if (this.services.clock.now() - this.failedAt >= this.options.window) return 0;
    const rank = RANK[priority];
    let [attemptCount, excessCount] = [0, 0];
    this.windows.forEach((window, index) => {
      window.advance();
      attemptCount += window.totalCount;
      excessCount += (index <= rank ? window.totalCount : 0) - this.options.k * window.healthyCount;
    });
    if (attemptCount < MIN_ATTEMPT_COUNT || excessCount <= 0) return 0;
    return Math.min(excessCount / (this.windows[rank]!.totalCount + 1), MAX_REJECTION_RATE);
  }

  private countAttempt(task: LimiterTask, isAccepted: boolean): void {
    this.windows[RANK[task.options.priority]]!.add(isAccepted);
  }
}

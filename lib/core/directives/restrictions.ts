import type { Rejection } from '../reasons.js';
import { getRandomBetween, type TimeAndRandomness } from '../runtime/runtime-services.js';
import { type DirectiveEntry, equalsIgnoreCase } from './directive-registry.js';
import { PAUSE_JITTER_RATIO } from './directive.js';

/** Several directives combined: the most restrictive value of each field. */
export class Restrictions {
  constructor(
    private readonly entries: readonly DirectiveEntry[],
    private readonly services: TimeAndRandomness,
  ) {}

  get maxAttempts(): number {
    return Math.min(...this.entries.map(({ directive }) => directive.maxAttempts ?? Infinity));
  }

  get delayFactor(): number {
    return Math.max(1, ...this.entries.map(({ directive }) => directive.delayFactor ?? 1));
  }

  /** Whether every call is rejected now. This ends when the first calls are allowed again. */
  get isPaused(): boolean {
    return this.entries.some((entry) => this.services.clock.now() < getPauseEndRange(entry)[0]);
  }

  /** Returns what to add to `delayMs`, which already includes `appliedFactor`. A directive adds at most its own TTL. */
  getExtraDelay(delayMs: number, appliedFactor: number): number {
    const now = this.services.clock.now();
    const extraDelays = this.entries.map(({ directive: { delayFactor = 1, ttl }, since }) =>
      Math.min(delayMs * (delayFactor / appliedFactor - 1), since + ttl - now),
    );
    return Math.max(0, ...extraDelays);
  }

  /** Returns the longest period that a directive sets for the job, or 0. */
  getPeriod(jobName: string): number {
    const periods = this.entries.flatMap(({ directive }) => Object.entries(directive.periods ?? {}));
    return Math.max(0, ...periods.filter(([name]) => equalsIgnoreCase(name, jobName)).map(([, period]) => period));
  }

  getRejection(feature: string | undefined): Rejection | undefined {
    const isBlocked = this.entries.some(({ directive }) =>
      directive.blockedFeatures?.some((name) => equalsIgnoreCase(name, feature)),
    );
    if (isBlocked) return { reason: 'feature-blocked' };
    // Random for each call, so that traffic returns gradually.
    const endTimes = this.entries.map((entry) =>
      entry.directive.pause ? getRandomBetween(this.services, ...getPauseEndRange(entry)) : -Infinity,
    );
    const retryAfter = Math.ceil(Math.max(...endTimes) - this.services.clock.now());
    return retryAfter > 0 ? { reason: 'paused', retryAfter } : undefined;
  }
}

/** Returns when the first and the last calls are allowed again. `ttl` limits both. */
function getPauseEndRange({ directive: { pause = 0, ttl }, since }: DirectiveEntry): [number, number] {
  return [since + Math.min(pause, ttl), since + Math.min(pause * (1 + PAUSE_JITTER_RATIO), ttl)];
}

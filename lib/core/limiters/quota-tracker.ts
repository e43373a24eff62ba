import type { Quota } from '../../classification/retry-after.js';

/** At most this fraction of the remaining quota is in flight, which leaves room for other clients' requests. */
const IN_FLIGHT_RATIO = 0.25;
/** The attempts that start before the first response has shown whether there is a quota. */
const INITIAL_IN_FLIGHT = 4;
/** If no response arrives for this long, the rest of the quota is used without waiting for one. */
const RESPONSE_TIMEOUT_MS = 1000;
/** The validity of a quota that has no reset time. */
const DEFAULT_RESET_MS = 1000;
const MAX_RESPONSE_GAP_MS = 2000;
const MAX_USAGE_PER_RESPONSE = 10;
const USAGE_WEIGHT = 0.3;

/**
 * Estimates from a provider's remaining count how many attempts can start. Pausing only at a count of 0 is too late:
 * the requests in flight and those of other clients have then been rejected already.
 */
export class QuotaTracker {
  /** False until the first response with a remaining count. */
  hasQuota = false;
  private remaining = 0;
  /** The estimate of the remaining count after a reset. */
  private maxRemaining = 0;
  private resetTime = 0;
  /** The moving average of how far the count falls between two responses. It exceeds 1 if others share the quota. */
  private usagePerResponse = 1;
  private lastResponseTime = -Infinity;
  private responseDeadline = 0;

  /** Whether the reset time of the last reported quota has passed. */
  isExpired(now: number): boolean {
    return now >= this.resetTime;
  }

  /** Returns how long a new attempt must wait, unless a response arrives first. */
  getDelay(inFlightCount: number, now: number): number {
    const isExpired = this.isExpired(now);
    const share = Math.floor((isExpired ? this.maxRemaining : this.remaining) / this.usagePerResponse);
    if (!isExpired && inFlightCount >= share) return this.resetTime - now;
    const maxInFlight = this.hasQuota ? Math.max(1, share * IN_FLIGHT_RATIO) : INITIAL_IN_FLIGHT;
    if (inFlightCount < maxInFlight) return 0;
    return Math.max(0, this.responseDeadline - now);
  }

  recordFirstInFlight(now: number): void {
    this.responseDeadline = now + RESPONSE_TIMEOUT_MS;
  }

  recordQuota({ remaining, resetMs = DEFAULT_RESET_MS }: Quota, now: number): void {
    const usage = Math.min(this.remaining - remaining, MAX_USAGE_PER_RESPONSE);
    // After a longer gap, the difference says nothing about the clients that are active now.
    if (now - this.lastResponseTime > MAX_RESPONSE_GAP_MS) this.usagePerResponse = 1;
    else if (usage > 0) this.usagePerResponse += USAGE_WEIGHT * (Math.max(1, usage) - this.usagePerResponse);
    this.hasQuota = true;
    this.remaining = remaining;
    this.maxRemaining = Math.max(this.maxRemaining, remaining);
    this.resetTime = now + resetMs;
    this.lastResponseTime = now;
    this.responseDeadline = now + RESPONSE_TIMEOUT_MS;
  }
}

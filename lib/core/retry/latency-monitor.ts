/** The limit is a timeout divided by this factor, or the first response after an outage multiplied by it. */
const LATENCY_FACTOR = 3;
/** Shorter latencies vary with the event loop, and do not indicate a queue at the dependency. */
const MIN_LIMIT_MS = 100;
const LIMIT_TTL_MS = 30_000;

/** Detects a queue at the dependency from the latency of attempts, for a short time after a timeout or an outage. */
export class LatencyMonitor {
  /** The duration of the latest attempt that was timed and timed out. */
  timeoutMs = 0;
  private limitMs = Infinity;
  private limitExpiresAt = -Infinity;
  private lastFastStartedAt = -Infinity;

  hasLimit(now: number): boolean {
    return now < this.limitExpiresAt;
  }

  isSlow(startedAt: number, now: number): boolean {
    return this.hasLimit(now) && now - startedAt > this.limitMs;
  }

  /** A queue delays every request. So if a later attempt has succeeded quickly, this one was not waiting in a queue. */
  isOvertaken(startedAt: number): boolean {
    return startedAt < this.lastFastStartedAt;
  }

  recordTimeout(startedAt: number, now: number): void {
    this.timeoutMs = now - startedAt;
    this.setLimit(this.timeoutMs / LATENCY_FACTOR, now);
  }

  /** `isRecovery` marks the success that ends an outage, whose deferred retries could overload the dependency. */
  recordFastSuccess(startedAt: number, now: number, isRecovery: boolean): void {
    this.lastFastStartedAt = Math.max(this.lastFastStartedAt, startedAt);
    if (isRecovery && !this.hasLimit(now)) this.setLimit((now - startedAt) * LATENCY_FACTOR, now);
  }

  renewLimit(now: number): void {
    this.limitExpiresAt = now + LIMIT_TTL_MS;
  }

  private setLimit(limitMs: number, now: number): void {
    this.limitMs = Math.max(limitMs, MIN_LIMIT_MS);
    this.renewLimit(now);
  }
}

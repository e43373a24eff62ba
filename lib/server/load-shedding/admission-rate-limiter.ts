import { performance } from 'node:perf_hooks';
import type { InFlightCounter } from './in-flight-counter.js';

/** How often the cost of a request is measured. */
const MEASUREMENT_PERIOD_MS = 300;
/** How much work may start ahead of the measured rate. It admits bursts and lets the rate increase. */
const BURST_ALLOWANCE_MS = 150;
/** With fewer running requests, little work is pending, so the event loop is busy for another reason. */
const MIN_IN_FLIGHT_TO_PACE = 5;

/**
 * Limits the admission rate to the rate at which the event loop has recently served requests. A handler that awaits
 * I/O computes some time after it starts, so an idle event loop does not prove that there is spare capacity.
 */
export class AdmissionRateLimiter {
  private periodStart = performance.now();
  private idleMsAtPeriodStart = performance.nodeTiming.idleTime;
  private abandonedCountAtPeriodStart = 0;
  private startedCount = 0;
  /** The event loop's busy ms for each request started, in the last two periods. */
  private costsMs: [number, number] = [0, 0];

  constructor(private readonly inFlight: InFlightCounter) {}

  tryAcquire(now: number): boolean {
    if (now - this.periodStart >= MEASUREMENT_PERIOD_MS) this.startPeriod(now);
    const startedWorkMs = this.startedCount * this.getCostMs();
    if (
      startedWorkMs > now - this.periodStart + BURST_ALLOWANCE_MS &&
      this.getMaxRunningCount() >= MIN_IN_FLIGHT_TO_PACE
    )
      return false;
    this.startedCount++;
    return true;
  }

  /** Estimates how long the running requests can still occupy the event loop. */
  getPendingWorkMs(): number {
    return this.getMaxRunningCount() * this.getCostMs();
  }

  /** The lower of the last two periods, so that a single stall does not reduce the rate. */
  private getCostMs(): number {
    return Math.min(this.costsMs[0], this.costsMs[1]);
  }

  /** Includes abandoned requests. Otherwise a backlog whose clients have all disconnected would start unlimited. */
  private getMaxRunningCount(): number {
    return this.inFlight.count + this.inFlight.abandonedCount - this.abandonedCountAtPeriodStart;
  }

  private startPeriod(now: number): void {
    const idleMs = performance.nodeTiming.idleTime - this.idleMsAtPeriodStart;
    // Busy time in a mostly idle period is background work, not the cost of requests.
    const wasIdle = idleMs > MEASUREMENT_PERIOD_MS || this.startedCount === 0;
    this.costsMs = [this.costsMs[1], wasIdle ? 0 : (now - this.periodStart - idleMs) / this.startedCount];
    this.periodStart = now;
    this.idleMsAtPeriodStart += idleMs;
    this.abandonedCountAtPeriodStart = this.inFlight.abandonedCount;
    this.startedCount = 0;
  }
}

import type { SimulationPoint } from './result.js';
import { isDuringFault, type SimulatedCall, type Workload } from './workload.js';

/** The server has recovered when this share of its attempts succeed. */
const RECOVERED_SUCCESS_RATE = 0.9;

export interface FleetMetrics {
  readonly callCount: number;
  readonly attemptCount: number;
  /** From 0 to 1, over the scored calls. */
  readonly successRate: number;
  /** Attempts per call during the fault. */
  readonly faultLoad: number;
  /** The attempts of the busiest second: of the whole run, and from the end of the fault. */
  readonly peakAttemptCount: number;
  readonly peakAttemptCountAfterFault: number;
  /** Milliseconds above `Workload.latency`, over the scored calls that succeed. */
  readonly addedLatency: { readonly mean: number; readonly p99: number };
  /** From the end of the fault. Without `hasRecovered`, it is the time until the last arrival. */
  readonly recoverySeconds: number;
  readonly hasRecovered: boolean;
  readonly series: SimulationPoint[];
}

class SecondCounters {
  callCount = 0;
  successfulCallCount = 0;
  attemptCount = 0;
  successfulAttemptCount = 0;
}

export const divideOrZero = (dividend: number, divisor: number): number => (divisor === 0 ? 0 : dividend / divisor);

const getPeakAttemptCount = (seconds: SecondCounters[]): number =>
  seconds.reduce((max, { attemptCount }) => Math.max(max, attemptCount), 0);

/** Counts each call and attempt of a fleet under the second in which it started. */
export class MetricsCollector {
  attemptCount = 0;
  private callCount = 0;
  private scoredCallCount = 0;
  private faultCallCount = 0;
  private faultAttemptCount = 0;
  private readonly seconds: SecondCounters[] = [];
  private readonly addedLatencies: number[] = [];

  constructor(private readonly workload: Workload) {}

  recordCall(call: SimulatedCall): void {
    this.callCount++;
    this.getCounters(call.startedAt).callCount++;
    if (this.isScored(call)) this.scoredCallCount++;
    if (isDuringFault(this.workload, call.startedAt)) this.faultCallCount++;
  }

  recordAttempt(now: number, isSuccess: boolean): void {
    const counters = this.getCounters(now);
    this.attemptCount++;
    counters.attemptCount++;
    if (isSuccess) counters.successfulAttemptCount++;
    if (isDuringFault(this.workload, now)) this.faultAttemptCount++;
  }

  recordSuccess(call: SimulatedCall, now: number): void {
    this.getCounters(call.startedAt).successfulCallCount++;
    if (this.isScored(call)) this.addedLatencies.push(Math.max(0, now - call.startedAt - this.workload.latency));
  }

  getMetrics(): FleetMetrics {
    const { faultEnd, arrivalEnd } = this.workload;
    const seconds = Array.from(this.seconds, (counters) => counters ?? new SecondCounters());
    const secondsWithArrivals = seconds.slice(0, Math.floor(arrivalEnd / 1000));
    const lastFailingSecond = secondsWithArrivals.findLastIndex(
      (counters) => counters.successfulAttemptCount < RECOVERED_SUCCESS_RATE * counters.attemptCount,
    );
    const latencies = Float64Array.from(this.addedLatencies).sort();
    const totalLatency = latencies.reduce((sum, latency) => sum + latency, 0);
    return {
      callCount: this.callCount,
      attemptCount: this.attemptCount,
      successRate: divideOrZero(latencies.length, this.scoredCallCount),
      faultLoad: divideOrZero(this.faultAttemptCount, this.faultCallCount),
      peakAttemptCount: getPeakAttemptCount(seconds),
      peakAttemptCountAfterFault: getPeakAttemptCount(secondsWithArrivals.slice(Math.floor(faultEnd / 1000))),
      addedLatency: {
        mean: divideOrZero(totalLatency, latencies.length),
        p99: latencies[Math.floor(latencies.length * 0.99)] ?? 0,
      },
      recoverySeconds: Math.max(0, lastFailingSecond + 1 - Math.ceil(faultEnd / 1000)),
      hasRecovered: lastFailingSecond < secondsWithArrivals.length - 1,
      series: seconds.map(({ attemptCount, callCount, successfulCallCount }, time) => ({
        time,
        load: attemptCount,
        success: callCount === 0 ? null : successfulCallCount / callCount,
      })),
    };
  }

  private isScored({ startedAt, key, isBatch }: SimulatedCall): boolean {
    const { scoreStart, scoreEnd, failingKeyShare, batchSize } = this.workload;
    return startedAt >= scoreStart && startedAt < scoreEnd && key >= failingKeyShare && (isBatch || batchSize === 0);
  }

  private getCounters(time: number): SecondCounters {
    return (this.seconds[Math.floor(time / 1000)] ??= new SecondCounters());
  }
}

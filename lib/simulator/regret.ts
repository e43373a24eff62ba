import { runFleet, type Strategy } from './fleet.js';
import type { FleetMetrics } from './metrics-collector.js';
import type { ScenarioCosts, ScenarioFamily, ScenarioScore } from './result.js';
import type { GeneratedScenario } from './scenario-generator.js';
import type { Workload } from './workload.js';

/** The value of each cost at a regret of 0 and at a regret of 1. */
const COST_SCALES: Record<keyof ScenarioCosts, [ideal: number, tolerance: number]> = {
  successLoss: [0, 5],
  addedLatency: [0, 10],
  outageLoad: [1, 1.5],
  peakLoad: [1, 3],
  addedRecoveryTime: [0, 10],
};
const PEAK_FAMILIES = new Set<ScenarioFamily>(['blip', 'blip-timeout', 'busy-blip', 'outage']);
const RECOVERY_FAMILIES = new Set<ScenarioFamily>(['busy-blip', 'overload-fifo', 'overload-shed']);

/** The means over the runs of one scenario under one strategy. */
export interface Measurement {
  readonly successPercent: number;
  readonly p99Seconds: number;
  readonly faultLoad: number;
  readonly peakAttemptCount: number;
  readonly recoverySeconds: number;
  readonly hasRecovered: boolean;
}

export async function measureScenario(
  { workload, runSeeds }: GeneratedScenario,
  strategy: Strategy,
): Promise<Measurement> {
  const runs: FleetMetrics[] = [];
  for (const seed of runSeeds) runs.push(await runFleet(workload, strategy, seed));
  const getMean = (select: (run: FleetMetrics) => number): number =>
    runs.reduce((sum, run) => sum + select(run), 0) / runs.length;
  return {
    successPercent: getMean((run) => 100 * run.successRate),
    p99Seconds: getMean((run) => (run.addedLatency.p99 + (run.successRate > 0 ? workload.latency : 0)) / 1000),
    faultLoad: getMean((run) => run.faultLoad),
    peakAttemptCount: getMean((run) => run.peakAttemptCountAfterFault),
    recoverySeconds: getMean((run) => run.recoverySeconds),
    hasRecovered: runs.every((run) => run.hasRecovered),
  };
}

function describeWorkload(workload: Workload): string {
  const { clientCount, callsPerSecond, batchSize, workerCount, latency, faultStart, faultEnd, failureRate } = workload;
  const formatValue = (value: number): number => Number(value.toPrecision(2));
  const isFleet = batchSize === 0 && workerCount === 0;
  return [
    isFleet &&
      `${clientCount} client${clientCount === 1 ? '' : 's'} at ${formatValue(callsPerSecond / clientCount)} calls/s`,
    batchSize > 0 && `a batch of ${batchSize} calls`,
    workerCount > 0 && `${workerCount} workers`,
    `latency ${latency} ms`,
    failureRate > 0 && failureRate < 1 && `${formatValue(100 * failureRate)}% of attempts fail`,
    faultEnd > faultStart && `a fault of ${formatValue((faultEnd - faultStart) / 1000)} s`,
  ]
    .filter(Boolean)
    .join(', ');
}

export function computeScore(
  { family, seed, workload }: GeneratedScenario,
  subject: Measurement,
  noRetry: Measurement,
  plainBackoff: Measurement,
): ScenarioScore {
  const hasQueue = RECOVERY_FAMILIES.has(family);
  const costs: ScenarioCosts = {
    successLoss: Math.max(noRetry.successPercent, plainBackoff.successPercent) - subject.successPercent,
    addedLatency: subject.p99Seconds - Math.max(noRetry.p99Seconds, plainBackoff.p99Seconds),
    ...(family === 'outage' && { outageLoad: subject.faultLoad }),
    ...(PEAK_FAMILIES.has(family) && { peakLoad: subject.peakAttemptCount / noRetry.peakAttemptCount }),
    ...(hasQueue && { addedRecoveryTime: subject.recoverySeconds - noRetry.recoverySeconds }),
  };
  let regret = 0;
  let worstCost: keyof ScenarioCosts = 'successLoss';
  for (const [name, cost] of Object.entries(costs) as [keyof ScenarioCosts, number][]) {
    const [ideal, tolerance] = COST_SCALES[name];
    const ratio = (cost - ideal) / (tolerance - ideal);
    if (ratio > regret) [regret, worstCost] = [ratio, name];
  }
  const hasRecovered = !hasQueue || subject.hasRecovered || !noRetry.hasRecovered;
  return { family, seed, description: describeWorkload(workload), regret, worstCost, costs, hasRecovered };
}

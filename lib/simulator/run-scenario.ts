import { runFleet, type Strategy } from './fleet.js';
import { divideOrZero } from './metrics-collector.js';
import type { SimulationRun } from './result.js';
import { createScenarioWorkload, type Scenario } from './scenarios.js';
import type { ProgressListener } from './simulation-options.js';

/** Runs one of the named scenarios, other than `polling`, under `strategy`. */
export async function runScenario(
  scenario: Scenario,
  strategy: Strategy,
  seed: number,
  onProgress?: ProgressListener,
): Promise<SimulationRun> {
  const workload = createScenarioWorkload(scenario);
  const metrics = await runFleet(workload, strategy, seed, onProgress);
  const { callCount, attemptCount } = metrics;
  return {
    name: strategy.name,
    summary: {
      calls: callCount,
      attempts: attemptCount,
      successShare: metrics.successRate,
      loadFactor: scenario.name === 'outage' ? metrics.faultLoad : divideOrZero(attemptCount, callCount),
      peak: metrics.peakAttemptCount / (scenario.callsPerSecond || callCount),
      addedLatency: metrics.addedLatency,
      ...(workload.faultStart > 0 && { secondsToRecover: metrics.hasRecovered ? metrics.recoverySeconds : null }),
    },
    series: metrics.series,
  };
}

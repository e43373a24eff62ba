import { type Fields, parseFields } from '../core/options/parse-fields.js';
import { JITTER_MODES, runPolling } from './polling.js';
import type { SimulationResult, SimulationRun } from './result.js';
import { runScenario } from './run-scenario.js';
import {
  createScenarioWorkload,
  parseScenario,
  type Scenario,
  type ScenarioName,
  type ScenarioOptions,
} from './scenarios.js';
import {
  COMMON_FIELDS,
  type CommonSimulationOptions,
  type ParsedCommonOptions,
  type ProgressListener,
} from './simulation-options.js';
import { createEngineStrategy, NO_RETRY, PLAIN_BACKOFF } from './strategies.js';

export type { SimulationPoint, SimulationResult, SimulationRun, SimulationSummary } from './result.js';
export { SCENARIO_NAMES, type ScenarioName, type ScenarioOptions } from './scenarios.js';

export interface SimulationOptions extends CommonSimulationOptions {
  /** What happens to the dependency. Default `'outage'`. */
  scenario?: ScenarioName | ScenarioOptions;
}

const ERROR_PREFIX = 'simulate()';
const FIELDS: Fields<ParsedCommonOptions & { scenario: Scenario }> = { scenario: parseScenario, ...COMMON_FIELDS };

function describeScenario(scenario: Scenario): string {
  const { name, clients, callsPerSecond, calls, failures, faultDuration, latency, utilisation, period } = scenario;
  const busyServer = `a server that is ${Math.round(utilisation * 100)}% busy and never sheds`;
  const fleet = `${callsPerSecond} calls/s from ${clients} client${clients === 1 ? '' : 's'}`;
  const duration = `${faultDuration / 1000} s`;
  const outage = `${fleet}, and the server rejects every request for ${duration}`;
  const descriptions: Record<ScenarioName, string> = {
    outage,
    blip: outage,
    batch: `${calls} calls of ${latency} ms start at once, and each fails ${failures === 1 ? 'once' : `${failures} times`}`,
    overload: `${fleet}, and ${busyServer} loses half its capacity for ${duration}`,
    'busy-blip': `${fleet}, and ${busyServer} rejects every request for ${duration}`,
    flaky: `${fleet}, and 20% of attempts fail`,
    polling: `${clients} clients start together and poll every ${period / 1000} s`,
  };
  return descriptions[name];
}

/** A run continues until its last call ends, so the series differ in length. */
function padSeries(runs: SimulationRun[]): SimulationRun[] {
  const longest = runs.reduce((a, b) => (b.series.length > a.series.length ? b : a)).series;
  return runs.map((run) => ({
    ...run,
    series: longest.map(({ time }, index) => run.series[index] ?? { time, load: 0, success: null }),
  }));
}

/**
 * Runs a fleet of clients against a model of a failing server, with the real engine on a virtual clock, and compares a
 * policy with no retry and with plain backoff. `polling` compares the jitter modes of periodic work instead.
 * A scenario may have up to 1,000,000 calls, and a run up to 5,000,000 attempts.
 */
export async function simulate(options: SimulationOptions = {}): Promise<SimulationResult> {
  const parsed = parseFields(FIELDS, options, ERROR_PREFIX);
  const { scenario = parseScenario('outage', ERROR_PREFIX), policy = {}, seed = 1, onProgress } = parsed;
  const strategies = [createEngineStrategy('your policy', policy), NO_RETRY, PLAIN_BACKOFF];
  const jobs =
    scenario.name === 'polling'
      ? JITTER_MODES.map((mode) => (listener: ProgressListener) => runPolling(scenario, mode, seed, listener))
      : strategies.map((strategy) => (listener: ProgressListener) => runScenario(scenario, strategy, seed, listener));

  const runs: SimulationRun[] = [];
  for (const runJob of jobs) runs.push(await runJob((share) => onProgress?.((runs.length + share) / jobs.length)));
  onProgress?.(1);

  const { faultStart, faultEnd } = createScenarioWorkload(scenario);
  const hasFaultEnd = runs[0]!.summary.secondsToRecover !== undefined;
  return {
    scenario: scenario.name,
    description: describeScenario(scenario),
    seed,
    ...(hasFaultEnd && { fault: { from: faultStart / 1000, until: faultEnd / 1000 } }),
    runs: padSeries(runs),
  };
}

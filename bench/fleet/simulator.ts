import type * as Regret from '../../dist/esm/simulator/regret.js';
import type * as Runner from '../../dist/esm/simulator/run-scenario.js';
import type * as Generator from '../../dist/esm/simulator/scenario-generator.js';
import type * as Scenarios from '../../dist/esm/simulator/scenarios.js';
import type * as Strategies from '../../dist/esm/simulator/strategies.js';

/** The package's exports cannot run another library, so the benchmark imports the simulator's internal modules. */
const importModule = (file: string): Promise<unknown> =>
  import(new URL(`simulator/${file}`, import.meta.resolve('nestjs-safe-retry')).href);

export const { computeScore, measureScenario } = (await importModule('regret.js')) as typeof Regret;
export const { runScenario } = (await importModule('run-scenario.js')) as typeof Runner;
export const { generateScenarios, SCENARIO_FAMILIES } = (await importModule(
  'scenario-generator.js',
)) as typeof Generator;
export const { parseScenario } = (await importModule('scenarios.js')) as typeof Scenarios;
export const { createEngineStrategy, NO_RETRY, PLAIN_BACKOFF } = (await importModule(
  'strategies.js',
)) as typeof Strategies;
export type { Client, Strategy } from '../../dist/esm/simulator/fleet.js';

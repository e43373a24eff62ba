export type { PolicyScore, ScenarioCosts, ScenarioFamily, ScenarioScore } from '../simulator/result.js';
export { type ScoreOptions, scorePolicy } from '../simulator/score-policy.js';
export {
  type ScenarioName,
  type ScenarioOptions,
  simulate,
  type SimulationOptions,
  type SimulationPoint,
  type SimulationResult,
  type SimulationRun,
  type SimulationSummary,
} from '../simulator/simulate.js';
export { configureRetryForTests, type RetryTestKit, type RetryTestOptions } from './test-kit.js';
export type { InjectedFailureOptions } from './fault-injector.js';

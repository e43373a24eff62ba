import { type Fields, parseFields } from '../core/options/parse-fields.js';
import type { Numeric } from '../core/options/retry-options.js';
import { createEnumSchema } from '../core/options/schemas.js';
import { computeScore, measureScenario } from './regret.js';
import type { PolicyScore, ScenarioFamily, ScenarioScore } from './result.js';
import { generateScenarios, SCENARIO_FAMILIES } from './scenario-generator.js';
import { createCountSchema } from './scenarios.js';
import { COMMON_FIELDS, type CommonSimulationOptions, type ParsedCommonOptions } from './simulation-options.js';
import { createEngineStrategy, NO_RETRY, PLAIN_BACKOFF } from './strategies.js';

export interface ScoreOptions extends CommonSimulationOptions {
  /** Scenarios for each family, up to 1,000. Their seeds count up from `seed`. Default 4. */
  count?: Numeric;
  /** Score only this family. Default: all 15. */
  family?: ScenarioFamily;
}

const FIELDS: Fields<ParsedCommonOptions & { count: number; family: ScenarioFamily }> = {
  count: createCountSchema(1000),
  family: createEnumSchema(...SCENARIO_FAMILIES),
  ...COMMON_FIELDS,
};

/** Scores a policy on generated scenarios, against no retry and against the default schedule without a budget. */
export async function scorePolicy(options: ScoreOptions = {}): Promise<PolicyScore> {
  const { policy = {}, seed = 1, count = 4, family, onProgress } = parseFields(FIELDS, options, 'scorePolicy()');
  const strategy = createEngineStrategy('your policy', policy);
  const scenarios = generateScenarios(family ? [family] : SCENARIO_FAMILIES, seed, count);
  const scores: ScenarioScore[] = [];
  for (const scenario of scenarios) {
    const subject = await measureScenario(scenario, strategy);
    const noRetry = await measureScenario(scenario, NO_RETRY);
    scores.push(computeScore(scenario, subject, noRetry, await measureScenario(scenario, PLAIN_BACKOFF)));
    onProgress?.(scores.length / scenarios.length);
  }
  return {
    meanRegret: scores.reduce((sum, { regret }) => sum + regret, 0) / scores.length,
    scenarios: scores.sort((a, b) => b.regret - a.regret),
  };
}

import { groups, max, median } from 'd3-array';
import type { PolicyScore, ScenarioCosts, ScenarioScore } from '../simulator/result.js';
import { formatTable } from './format.js';

const MAX_LISTED_SCENARIOS = 5;

const COST_DESCRIPTIONS: Record<keyof ScenarioCosts, (value: string) => string> = {
  successLoss: (value) => `success is ${value} points lower`,
  addedLatency: (value) => `the p99 latency is ${value} s higher`,
  outageLoad: (value) => `the load during the outage is ${value}x`,
  peakLoad: (value) => `the peak load after the fault is ${value}x`,
  addedRecoveryTime: (value) => `the server recovers ${value} s later`,
};

function describeScore({ family, seed, regret, worstCost, costs, description, hasRecovered }: ScenarioScore): string {
  const cause = COST_DESCRIPTIONS[worstCost](costs[worstCost]!.toFixed(1));
  const recoveryNote = hasRecovered ? '' : ', and the server never recovers';
  return `  ${family}, seed ${seed}: regret ${regret.toFixed(1)}, because ${cause}${recoveryNote}\n    ${description}`;
}

export function renderScoreText({ meanRegret, scenarios }: PolicyScore): string {
  const rows = groups(scenarios, ({ family }) => family).map(([family, scores]) => [
    family,
    median(scores, ({ regret }) => regret)!.toFixed(1),
    max(scores, ({ regret }) => regret)!.toFixed(1),
    Math.max(0, ...scores.map(({ costs }) => costs.successLoss)).toFixed(1),
  ]);
  const worstScores = scenarios.filter(({ regret }) => regret > 0).slice(0, MAX_LISTED_SCENARIOS);
  return [
    `Mean regret ${meanRegret.toFixed(2)} on ${scenarios.length} generated scenarios. ` +
      'A regret of 0 is as good as no retry and plain backoff, and 1 is the tolerance.',
    formatTable(['Family', 'Median regret', 'Worst regret', 'Worst success loss'], rows),
    ...(worstScores.length > 0 ? ['Worst scenarios:', ...worstScores.map(describeScore)] : []),
  ].join('\n');
}

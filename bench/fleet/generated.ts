import { max, mean, median } from 'd3-array';
import type { ScenarioScore } from 'nestjs-safe-retry/testing';
import { checkTarget, printHead, printRow } from './markdown.js';
import {
  computeScore,
  createEngineStrategy,
  generateScenarios,
  measureScenario,
  NO_RETRY,
  SCENARIO_FAMILIES,
} from './simulator.js';

const MAX_HEDGING_PERCENT = 5;

const getRegret = ({ regret }: ScenarioScore): number => regret;
const formatRange = (values: number[], digits: number): string =>
  values.length > 0 ? `${median(values)!.toFixed(digits)} / ${max(values)!.toFixed(digits)}` : '';

function formatRegret(scores: ScenarioScore[]): string {
  const worstLoss = Math.max(0, ...scores.map(({ costs }) => costs.successLoss));
  return `${formatRange(scores.map(getRegret), 1)} (${worstLoss.toFixed(0)})`;
}

/** Prints the regret of the budget and of both baselines. `overrides` also applies to plain backoff. */
export async function printRegret(
  firstSeed: number,
  count: number,
  familyNames: string[] | undefined,
  overrides: object,
): Promise<void> {
  const strategies = [
    createEngineStrategy('default', overrides),
    NO_RETRY,
    createEngineStrategy('plain backoff', { ...overrides, budget: false }),
  ];
  const columns = strategies.map((): ScenarioScore[] => []);
  const rejectingOutageSeeds = new Set<number>();
  const printCells = (name: string, format: (scores: ScenarioScore[]) => string | number): void =>
    printRow(name, ...columns.map((scores) => `${format(scores)}`));

  printHead('Family: median / worst regret (worst success loss)', ...strategies.map(({ name }) => name));
  for (const family of SCENARIO_FAMILIES.filter((name) => familyNames?.includes(name) ?? true)) {
    for (const scenario of generateScenarios([family], firstSeed, count)) {
      const measurements = [];
      for (const strategy of strategies) measurements.push(await measureScenario(scenario, strategy));
      for (const [index, subject] of measurements.entries()) {
        columns[index]!.push(computeScore(scenario, subject, measurements[1]!, measurements[2]!));
      }
      if (family === 'outage' && !scenario.workload.failsByTimeout) rejectingOutageSeeds.add(scenario.seed);
    }
    printCells(family, (scores) => formatRegret(scores.filter((score) => score.family === family)));
  }

  const getOutages = (scores: ScenarioScore[]): ScenarioScore[] => scores.filter(({ family }) => family === 'outage');
  printCells(`Mean regret of ${columns[0]!.length} scenarios`, (scores) => mean(scores, getRegret)!.toFixed(2));
  printCells(
    'Scenarios that lose over 5 points',
    (scores) => scores.filter(({ costs }) => costs.successLoss > 5).length,
  );
  printCells('Scenarios that never recover', (scores) => scores.filter(({ hasRecovered }) => !hasRecovered).length);
  printCells('Outage load: median / worst', (scores) =>
    formatRange(
      getOutages(scores).map(({ costs }) => costs.outageLoad!),
      2,
    ),
  );
  printCells(
    'Outages with a load over 1.1x',
    (scores) => scores.filter(({ costs }) => (costs.outageLoad ?? 0) > 1.1).length,
  );
  printCells('Peak after a rejecting outage: median / worst', (scores) =>
    formatRange(
      getOutages(scores).flatMap(({ seed, costs }) => (rejectingOutageSeeds.has(seed) ? [costs.peakLoad!] : [])),
      1,
    ),
  );

  printHead('Worst scenarios of the default', 'Regret', 'Cost', 'Parameters');
  for (const { family, seed, regret, worstCost, costs, description } of columns[0]!
    .sort((a, b) => b.regret - a.regret)
    .slice(0, 10)) {
    printRow(`${family}, seed ${seed}`, regret.toFixed(1), `${worstCost} ${costs[worstCost]!.toFixed(1)}`, description);
  }
}

/** Prints the load that hedging adds during the fault, relative to the same policy without it. */
export async function printHedgingLoad(firstSeed: number, count: number): Promise<void> {
  const withHedging = createEngineStrategy('hedging', { hedging: {} });
  const withoutHedging = createEngineStrategy('default', {});
  printHead('Family', 'Load added by hedging, in %: median / worst', 'Scenarios that never recover', 'Target');
  for (const family of ['outage', 'overload-fifo', 'overload-shed'] as const) {
    const addedPercentages: number[] = [];
    let unrecoveredCount = 0;
    for (const scenario of generateScenarios([family], firstSeed, count)) {
      const hedged = await measureScenario(scenario, withHedging);
      const unhedged = await measureScenario(scenario, withoutHedging);
      addedPercentages.push(100 * (hedged.faultLoad / unhedged.faultLoad - 1));
      if (unhedged.hasRecovered && !hedged.hasRecovered) unrecoveredCount++;
    }
    const isMet = max(addedPercentages)! <= MAX_HEDGING_PERCENT && unrecoveredCount === 0;
    printRow(family, formatRange(addedPercentages, 1), `${unrecoveredCount}`, checkTarget(isMet));
  }
}

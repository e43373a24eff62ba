import { parseArgs } from 'node:util';
import { simulate, type SimulationSummary } from 'nestjs-safe-retry/testing';
import { printHedgingLoad, printRegret } from './generated.js';
import { checkTarget, printHead, printRow } from './markdown.js';
import { MAIN_ROWS, type Row, VARIED_ROWS } from './rows.js';
import { createEngineStrategy, NO_RETRY, parseScenario, runScenario, type Strategy } from './simulator.js';
import { STRATEGIES, createThreeLayers } from './strategies.js';

const MAX_POLLING_PEAK = 1.25;

const { values } = parseArgs({
  options: {
    seed: { type: 'string', default: '1' },
    varied: { type: 'boolean' },
    generated: { type: 'boolean' },
    hedging: { type: 'boolean' },
    count: { type: 'string', default: '40' },
    family: { type: 'string', multiple: true },
    policy: { type: 'string', default: '{}' },
  },
});
const seed = Number(values.seed);

async function printTable(rows: Row[], getStrategies: (row?: Row) => Strategy[]): Promise<void> {
  printHead('Scenario', ...getStrategies().map(({ name }) => name), 'Target');
  for (const row of rows) {
    const scenario = parseScenario(row.scenario, row.name);
    const strategies = getStrategies(row);
    const summaries: SimulationSummary[] = [];
    for (const strategy of strategies) {
      summaries.push(
        (await runScenario(scenario, row.hasThreeLayers ? createThreeLayers(strategy) : strategy, seed)).summary,
      );
    }
    const isMet = row.target?.(summaries[0]!, summaries[strategies.indexOf(NO_RETRY)]!);
    printRow(row.name, ...summaries.map(row.format), checkTarget(isMet));
  }
}

async function printPolling(): Promise<void> {
  const { runs } = await simulate({ scenario: 'polling', seed });
  const peaks = runs.map(({ summary }) => summary.peak);
  printHead('Scenario', ...runs.map(({ name }) => name), 'Target');
  printRow(
    '10,000 clients poll: peak over mean',
    ...peaks.map((peak) => peak.toFixed(2)),
    checkTarget(peaks[0]! <= MAX_POLLING_PEAK),
  );
}

console.log(`Seed ${seed}`);
if (values.generated) {
  await printRegret(seed, Number(values.count), values.family, JSON.parse(values.policy) as object);
} else if (values.hedging) {
  await printHedgingLoad(seed, Number(values.count));
} else if (values.varied) {
  await printTable(VARIED_ROWS, (row) => [
    createEngineStrategy('default', { ...row?.schedule }),
    NO_RETRY,
    createEngineStrategy('plain backoff', { ...row?.schedule, budget: false }),
  ]);
} else {
  await printTable(MAIN_ROWS, () => STRATEGIES);
  await printPolling();
}

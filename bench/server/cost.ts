import { median, shuffle } from 'd3-array';
import { runClosedLoop, type Server, startServer } from './client.js';
import type { Setup } from './server.js';

const CALLER_COUNT = 10;
const WARM_UP_REQUEST_COUNT = 6000;
/** Samples are short, so that a drift in the machine's speed affects both servers equally. */
const REQUESTS_PER_SAMPLE = 200;
const SAMPLE_COUNT = 20;
/** Two processes of the same server can differ by a few percent for as long as they live, so each round has new ones. */
const ROUND_COUNT = 9;
const WORKING_HANDLER_MICROSECONDS = 1000;

/** Microseconds of the server's CPU time for one request. */
interface Cost {
  readonly bare: number;
  readonly added: number;
}

async function runSample(server: Server): Promise<number> {
  const before = await server.getUsage();
  await runClosedLoop(server, CALLER_COUNT, REQUESTS_PER_SAMPLE);
  return ((await server.getUsage()).cpu - before.cpu) / REQUESTS_PER_SAMPLE;
}

async function runRound(platform: Setup['platform'], addition: Setup['addition']): Promise<Cost> {
  const start = (addition: Setup['addition']): Promise<Server> => startServer({ platform, handler: 'empty', addition });
  const servers = await Promise.all([start('nothing'), start(addition)]);
  await Promise.all(servers.map((server) => runClosedLoop(server, CALLER_COUNT, WARM_UP_REQUEST_COUNT)));
  const samples: Cost[] = [];
  while (samples.length < SAMPLE_COUNT) {
    const costs: [number, number] = [0, 0];
    for (const index of shuffle([0, 1])) costs[index] = await runSample(servers[index]!);
    samples.push({ bare: costs[0], added: costs[1] - costs[0] });
  }
  for (const server of servers) server.stop();
  return { bare: median(samples, ({ bare }) => bare)!, added: median(samples, ({ added }) => added)! };
}

function formatMedianAndRange(values: number[], unit = ''): string {
  return `${median(values)!.toFixed(1)}${unit} (${Math.min(...values).toFixed(1)} to ${Math.max(...values).toFixed(1)})`;
}

/** Measured with a handler that does nothing, which is the worst case for anything added to a server. */
export async function runCost(platform: Setup['platform'], addition: Setup['addition']): Promise<object> {
  const rounds: Cost[] = [];
  while (rounds.length < ROUND_COUNT) rounds.push(await runRound(platform, addition));
  const getThroughputLosses = (work: number): number[] =>
    rounds.map(({ bare, added }) => (100 * added) / (bare + work + added));
  return {
    platform,
    with: addition,
    'CPU µs without': formatMedianAndRange(rounds.map(({ bare }) => bare)),
    'CPU µs added': formatMedianAndRange(rounds.map(({ added }) => added)),
    'throughput lost': formatMedianAndRange(getThroughputLosses(0), '%'),
    'computed for a 1 ms handler': formatMedianAndRange(getThroughputLosses(WORKING_HANDLER_MICROSECONDS), '%'),
  };
}

import { fork } from 'node:child_process';
import { once } from 'node:events';
import { shuffle } from 'd3-array';
import { SUBJECTS_BY_CLIENT, type Method, type Send } from './subjects.js';

const SECONDS_PER_TABLE = 45;
const WARM_UP_ROUNDS = 25;
const CONNECTIONS = 10;
/** Samples are short, so that a drift in the machine's speed affects all subjects equally. */
const REQUESTS_PER_SAMPLE = 100;

interface Sample {
  readonly perSecond: number;
  readonly cpuMicroseconds: number;
}

async function runSample(send: Send, url: string, method: Method): Promise<Sample> {
  let remainingCount = REQUESTS_PER_SAMPLE;
  const [cpuBefore, start] = [process.cpuUsage(), performance.now()];
  const sendRequests = async (): Promise<void> => {
    while (remainingCount-- > 0) await send(url, method);
  };
  await Promise.all(Array.from({ length: CONNECTIONS }, sendRequests));
  const { user, system } = process.cpuUsage(cpuBefore);
  const perSecond = (REQUESTS_PER_SAMPLE * 1000) / (performance.now() - start);
  return { perSecond, cpuMicroseconds: (user + system) / REQUESTS_PER_SAMPLE };
}

/**
 * Runs one sample of each subject in random order, so that no subject always pays for the same predecessor's
 * garbage.
 */
async function runRound(subjects: Send[], url: string, method: Method): Promise<Sample[]> {
  const samples: Sample[] = [];
  for (const [index, send] of shuffle([...subjects.entries()])) samples[index] = await runSample(send, url, method);
  return samples;
}

function getQuantile(values: number[], probability: number): number {
  return values.toSorted((a, b) => a - b)[Math.round(probability * (values.length - 1))]!;
}

/** The median and its 95% confidence interval, from the ranks of the binomial distribution. */
function formatWithInterval(ratios: number[]): string {
  const margin = Math.min(0.5, 0.98 / Math.sqrt(ratios.length));
  const [low, median, high] = [0.5 - margin, 0.5, 0.5 + margin].map((probability) =>
    getQuantile(ratios, probability).toFixed(3),
  );
  return `${median} (${low} to ${high})`;
}

function summarise(rounds: Sample[][], index: number): object {
  const getValues = (key: keyof Sample): number[] => rounds.map((samples) => samples[index]![key]);
  const getRatiosToBare = (key: keyof Sample): number[] =>
    rounds.map((samples) => samples[index]![key] / samples[0]![key]);
  return {
    'requests/s': Math.round(getQuantile(getValues('perSecond'), 0.5)),
    'throughput / bare': formatWithInterval(getRatiosToBare('perSecond')),
    'CPU µs/request': Math.round(getQuantile(getValues('cpuMicroseconds'), 0.5)),
    'CPU / bare': formatWithInterval(getRatiosToBare('cpuMicroseconds')),
  };
}

const server = fork(new URL('server.js', import.meta.url));
const [origin] = (await once(server, 'message')) as [string];
const url = `${origin}/items/1`;
console.log(`Node ${process.version}, ${CONNECTIONS} connections. Medians; ratios are per round, with 95% intervals.`);

for (const [client, subjects] of Object.entries(SUBJECTS_BY_CLIENT)) {
  for (const method of ['GET', 'POST'] as const) {
    const runNextRound = (): Promise<Sample[]> => runRound(Object.values(subjects), url, method);
    for (let round = 0; round < WARM_UP_ROUNDS; round++) await runNextRound();
    const rounds: Sample[][] = [];
    const end = performance.now() + SECONDS_PER_TABLE * 1000;
    while (performance.now() < end) rounds.push(await runNextRound());
    console.log(`\n${client}, ${method}: ${rounds.length} rounds`);
    console.table(Object.fromEntries(Object.keys(subjects).map((name, index) => [name, summarise(rounds, index)])));
  }
}
server.disconnect();

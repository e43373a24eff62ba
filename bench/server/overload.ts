import { setTimeout as sleep } from 'node:timers/promises';
import { uniformFloat64 } from 'pure-rand/distribution/uniformFloat64';
import { xoroshiro128plus } from 'pure-rand/generator/xoroshiro128plus';
import { quantile } from 'd3-array';
import { CLIENT_TIMEOUT_MS, runClosedLoop, type Connections, type Kind, type Server, startServer } from './client.js';
import type { Setup, Usage } from './server.js';

/** In milliseconds from the moment that the server listens. */
const OVERLOAD_START_MS = 2000;
const OVERLOAD_END_MS = 7000;
const END_MS = 9500;
const BASELINE_LOAD = 0.7;
const CALLER_COUNT = 30;
/** A slower response shows that the server is not back to normal. */
const MAX_NORMAL_LATENCY_MS = 250;

interface Outcome {
  kind: Kind;
  sentAt: number;
  /** The delay between the scheduled and the actual send time. */
  lag: number;
  latency: number;
  status: number;
}

/** Requests per second of a warm server without the module: the better of two runs, since noise only lowers it. */
export async function measureCapacity(setup: Omit<Setup, 'addition'>): Promise<number> {
  const server = await startServer({ ...setup, addition: 'nothing' }, 'warm');
  const estimate = await runClosedLoop(server, CALLER_COUNT, CALLER_COUNT);
  const run = (): Promise<number> => runClosedLoop(server, CALLER_COUNT, Math.round(2 * estimate));
  const capacity = Math.max(await run(), await run());
  server.stop();
  return capacity;
}

/** Poisson arrivals that do not wait for responses and do not retry: 10% critical, 70% normal and 20% background. */
async function offerLoad(server: Server, capacity: number, overloadFactor: number): Promise<Outcome[]> {
  const generator = xoroshiro128plus(1);
  const start = performance.now();
  const outcomes: Promise<Outcome>[] = [];
  for (let due = 0; due < END_MS;) {
    const wait = start + due - performance.now();
    if (wait > 0) await sleep(wait);
    const draw = uniformFloat64(generator);
    const kind = draw < 0.1 ? 'critical' : draw < 0.8 ? 'normal' : 'background';
    const sentAt = performance.now() - start;
    const lag = sentAt - due;
    outcomes.push(
      server.send(kind).then((status) => ({ kind, sentAt, lag, status, latency: performance.now() - start - sentAt })),
    );
    const load = due >= OVERLOAD_START_MS && due < OVERLOAD_END_MS ? overloadFactor : BASELINE_LOAD;
    due -= (Math.log(1 - uniformFloat64(generator)) * 1000) / (load * capacity);
  }
  return Promise.all(outcomes);
}

const formatPercent = (ratio: number): string => `${(ratio * 100).toFixed(1)}%`;
const isServed = ({ status, latency }: Outcome): boolean => status === 200 && latency <= CLIENT_TIMEOUT_MS;
const isInOverload = (time: number): boolean => time >= OVERLOAD_START_MS && time < OVERLOAD_END_MS;

/** Idle time under overload is capacity that the shedder wasted, which a busy machine cannot explain. */
async function measureIdleRatio(server: Server): Promise<number> {
  const getUsageAt = (time: number): Promise<Usage> => sleep(time).then(() => server.getUsage());
  const [before, after] = await Promise.all([getUsageAt(OVERLOAD_START_MS), getUsageAt(OVERLOAD_END_MS)]);
  return (after.idle - before.idle) / (OVERLOAD_END_MS - OVERLOAD_START_MS);
}

export async function runOverload(
  setup: Setup,
  capacity: number,
  connections: Connections,
  overloadFactor: number,
): Promise<object> {
  const server = await startServer(setup, connections);
  const [outcomes, idle] = await Promise.all([offerLoad(server, capacity, overloadFactor), measureIdleRatio(server)]);
  server.stop();

  const before = outcomes.filter(({ sentAt }) => sentAt < OVERLOAD_START_MS - MAX_NORMAL_LATENCY_MS);
  const servedInOverload = outcomes.filter(
    (outcome) => isServed(outcome) && isInOverload(outcome.sentAt + outcome.latency),
  );
  const formatServedRatio = (kind: Kind): string => {
    const sent = outcomes.filter((outcome) => outcome.kind === kind && isInOverload(outcome.sentAt));
    return formatPercent(sent.filter(isServed).length / sent.length);
  };
  const lastDegradedAt =
    outcomes.findLast((outcome) => !isServed(outcome) || outcome.latency > MAX_NORMAL_LATENCY_MS)?.sentAt ?? 0;
  const recovery = Math.max(0, lastDegradedAt - OVERLOAD_END_MS) / 1000;
  return {
    handler: setup.handler,
    connections,
    with: setup.addition,
    load: `${overloadFactor}x`,
    'capacity/s': Math.round(capacity),
    'shed before': `${before.filter(({ status }) => status === 503).length} of ${before.length}`,
    goodput: formatPercent((servedInOverload.length * 1000) / (OVERLOAD_END_MS - OVERLOAD_START_MS) / capacity),
    critical: formatServedRatio('critical'),
    normal: formatServedRatio('normal'),
    background: formatServedRatio('background'),
    'normal after': `${lastDegradedAt > END_MS - MAX_NORMAL_LATENCY_MS ? 'over ' : ''}${recovery.toFixed(1)} s`,
    'loop idle': formatPercent(idle),
    'client lag p99': `${quantile(outcomes, 0.99, ({ lag }) => lag)!.toFixed(0)} ms`,
  };
}

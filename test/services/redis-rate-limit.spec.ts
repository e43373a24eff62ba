import { afterAll, beforeAll, describe, expect, it, jest } from '@jest/globals';
import { type ChildProcess, fork } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { fileURLToPath } from 'node:url';
import { uniformInt } from 'pure-rand/distribution/uniformInt';
import { xoroshiro128plus } from 'pure-rand/generator/xoroshiro128plus';
import { getMaxInWindow } from '../core/limiters/rate-limit/support.js';
import { listenOnLoopback } from '../support/fault-proxy.js';
import { startRedis, startRedisCluster } from '../support/redis.js';
import { sleep } from '../support/time.js';
import { waitUntil } from '../support/wait-until.js';

const REQUEST_LIMIT = 100;
const TOKEN_LIMIT = 8000;
const SHARED_LIMIT = { limit: REQUEST_LIMIT, shared: true };

// These are measurements on real time, which a stall of the whole machine can spoil.
jest.retryTimes(2, { logErrorsBeforeRetry: true });
jest.setTimeout(90_000);

/** Rejects if `worker` exits first. */
const receiveMessage = (worker: ChildProcess) =>
  new Promise<any>((resolve, reject) => {
    worker.once('message', resolve).once('exit', (code) => reject(new Error(`A worker exited with code ${code}`)));
  });

let redis: Awaited<ReturnType<typeof startRedis>>;
let workers: ChildProcess[] = [];
beforeAll(async () => {
  redis = await startRedis();
  const script = fileURLToPath(new URL('redis-rate-limit-worker.fixture.ts', import.meta.url));
  workers = [1, 2, 3].map(() =>
    fork(script, { execArgv: ['--no-warnings', '--loader', 'ts-node/esm/transpile-only'] }),
  );
  await Promise.all(workers.map(receiveMessage));
});
afterAll(async () => {
  await Promise.all(workers.filter((worker) => worker.kill()).map((worker) => once(worker, 'exit')));
  await redis.close();
});

interface Arrival {
  time: number;
  tokens: number;
}

/**
 * The ways in which a provider can count. Each returns how much of `limit` is available at `time`, given the requests
 * that it has accepted. Replaying one run's arrivals through all of them saves two runs.
 */
const COUNTERS: Record<string, (accepted: { time: number; cost: number }[], time: number, limit: number) => number> = {
  'fixed window': (accepted, time, limit) =>
    accepted.reduce(
      (left, request) => left - (Math.floor(request.time / 1000) === Math.floor(time / 1000) ? request.cost : 0),
      limit,
    ),
  'sliding window': (accepted, time, limit) =>
    accepted.reduce((left, request) => left - (request.time > time - 1000 ? request.cost : 0), limit),
  'token bucket': (accepted, time, limit) =>
    [...accepted, { time, cost: 0 }].reduce((level, request, index) => {
      const refill = ((request.time - (accepted[index - 1]?.time ?? 0)) * limit) / 1000;
      return Math.min(limit, level + refill) - request.cost;
    }, limit),
};

function selectAccepted(arrivals: Arrival[], getAvailable: (typeof COUNTERS)[string]) {
  const accepted: Arrival[] = [];
  for (const arrival of arrivals) {
    const requests = accepted.map(({ time }) => ({ time, cost: 1 }));
    const tokens = accepted.map(({ time, tokens }) => ({ time, cost: tokens }));
    const hasRequest = getAvailable(requests, arrival.time, REQUEST_LIMIT) >= 1;
    if (hasRequest && getAvailable(tokens, arrival.time, TOKEN_LIMIT) >= arrival.tokens) accepted.push(arrival);
  }
  return accepted;
}

/** Runs the three workers against a loopback provider. `disturb` starts with the first request. */
async function runWorkers(options, { getTokens = (): number => 0, disturb = async () => {} } = {}) {
  const arrivals: Arrival[] = [];
  await using provider = createServer((request, response) => {
    if (request.url === '/warm-up') return void response.end();
    const tokens = getTokens();
    arrivals.push({ time: performance.now(), tokens });
    response.end(tokens ? `${tokens}` : '');
  });
  const url = `http://127.0.0.1:${await listenOnLoopback(provider)}`;
  const results = workers.map(async (worker) => {
    worker.send({ connection: redis.url, url, ...options });
    return receiveMessage(worker);
  });
  await waitUntil(() => arrivals.length > 0);
  await disturb();
  return { arrivals, results: await Promise.all(results) };
}

function expectWithinLimits(arrivals: Arrival[], getUsage: (arrival: Arrival) => number) {
  const durationMs = arrivals.at(-1)!.time - arrivals[0]!.time;
  for (const [counter, getAvailable] of Object.entries(COUNTERS)) {
    const accepted = selectAccepted(arrivals, getAvailable);
    const rejectionRate = 1 - accepted.length / arrivals.length;
    const utilization =
      accepted.slice(0, -1).reduce((sum, arrival) => sum + getUsage(arrival), 0) / (durationMs / 1000);
    if (process.env.PRINT_MEASUREMENTS) console.log({ counter, count: arrivals.length, rejectionRate, utilization });
    expect(rejectionRate).toBeLessThan(0.005);
    expect(utilization).toBeGreaterThanOrEqual(0.95);
  }
}

describe('three processes', () => {
  it('use 95% of a shared request limit with under 0.5% rejections, however the provider counts', async () => {
    const { arrivals, results } = await runWorkers({ key: randomUUID(), rateLimit: SHARED_LIMIT, durationMs: 5000 });
    expect(results).toMatchObject(workers.map(() => ({ errors: [], wasDegraded: false })));
    expectWithinLimits(arrivals, () => 1 / REQUEST_LIMIT);
  });

  it('do the same for a request limit and a token limit whose costs are corrected afterwards', async () => {
    const generator = xoroshiro128plus(1);
    const rateLimit = [SHARED_LIMIT, { limit: TOKEN_LIMIT, cost: 150, shared: true }];
    const getTokens = () => uniformInt(generator, 70, 130);
    const { arrivals, results } = await runWorkers({ key: randomUUID(), rateLimit, durationMs: 5000 }, { getTokens });
    expect(results).toMatchObject(workers.map(() => ({ errors: [], wasDegraded: false })));
    expectWithinLimits(arrivals, ({ tokens }) => tokens / TOKEN_LIMIT);
  });

  it.each([
    ['Redis', startRedis, 6000],
    // A restarted node rejects commands for 2 s.
    ['Redis Cluster', startRedisCluster, 8000],
  ])(
    'stay within 1.2x of the limit, and no call fails, when %s is killed and restarted',
    async (_name, start, durationMs) => {
      await using deployment = await start();
      const disturb = async () => {
        await sleep(1500);
        await deployment.stop();
        await sleep(1500);
        await deployment.start();
      };
      const options = { connection: deployment.connection, key: 'limits', rateLimit: SHARED_LIMIT, durationMs };
      const { arrivals, results } = await runWorkers(options, { disturb });
      const times = arrivals.map(({ time }) => time);
      const throughput = (1000 * times.length) / (times.at(-1)! - times[0]!);
      if (process.env.PRINT_MEASUREMENTS) console.log({ throughput, peak: getMaxInWindow(times, 1000), results });
      expect(results).toMatchObject(workers.map(() => ({ errors: [], wasDegraded: true, isDegraded: false })));
      expect(Math.max(...results.map(({ maxCallMs }) => maxCallMs))).toBeLessThan(5000);
      expect(getMaxInWindow(times, 1000)).toBeLessThanOrEqual(1.2 * REQUEST_LIMIT);
      expect(throughput).toBeGreaterThan(0.6 * REQUEST_LIMIT);
    },
  );
});

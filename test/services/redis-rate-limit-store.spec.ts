import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import * as fc from 'fast-check';
import { randomUUID } from 'node:crypto';
import { RetryModule, RetryService } from '../../lib/index.js';
import { RedisRateLimitModule } from '../../lib/redis/index.js';
import { RESERVE_SCRIPT } from '../../lib/redis/rate-limit/redis-rate-limit-store.js';
import { startApplication } from '../support/applications.js';
import { useEvents } from '../support/logs.js';
import { createMemoryReserver } from '../support/memory-rate-limit-store.js';
import { startRedis, startRedisSentinel } from '../support/redis.js';
import { waitUntil } from '../support/wait-until.js';

const events = useEvents();
let redis: Awaited<ReturnType<typeof startRedis>>;
beforeAll(async () => {
  redis = await startRedis();
});
afterAll(() => redis.close());

const START_TIME = 1_800_000_000_000;
const createRate = (unitMs, overrides = {}) => ({ id: `${unitMs}`, unitMs, burstMs: 0, toleranceMs: 10, ...overrides });

/** Runs the script with `now` in place of Redis's clock. */
function createRedisReserver() {
  const key = randomUUID();
  const script = RESERVE_SCRIPT.replace("redis.call('TIME')", '{ 0, ARGV[2] * 1000 }');
  return async (request, now) => {
    const reply = (await redis.client.eval(script, 1, key, JSON.stringify(request), now)) as string[];
    const [, usageMs, nextStartTime, ...startTimes] = reply.map(Number);
    return { delaysMs: startTimes.map((time) => time - now), nextDelayMs: nextStartTime! - now, usageMs: usageMs! };
  };
}

/** Returns a function that reserves `permits` at `elapsedMs` after `START_TIME`. */
function bindReserver(createReserver, rates) {
  const reserve = createReserver();
  return async (elapsedMs, permits, adjustments = rates.map(() => 0)) =>
    reserve({ rates, permits, adjustments, horizonMs: 500, usageWindowMs: 1000 }, START_TIME + elapsedMs);
}

describe.each([
  ['in memory', createMemoryReserver],
  ['in Redis', createRedisReserver],
])('the arithmetic %s', (_name, createReserver) => {
  it('spaces permits by their costs, up to the horizon', async () => {
    const reserve = bindReserver(createReserver, [createRate(100)]);
    expect(await reserve(0, [[1], [3], [2], [1]])).toEqual({ delaysMs: [0, 100, 400], nextDelayMs: 600, usageMs: 600 });
    expect(await reserve(99, [[1]])).toMatchObject({ delaysMs: [], nextDelayMs: 501 });
    expect(await reserve(100, [[1]])).toMatchObject({ delaysMs: [500] });
  });

  it('allows a burst, and saves up no more than that', async () => {
    const reserve = bindReserver(createReserver, [createRate(100, { burstMs: 200 })]);
    for (const time of [0, 60_000])
      expect((await reserve(time, [[1], [1], [1], [1]])).delaysMs).toEqual([0, 0, 0, 100]);
  });

  it('keeps the schedule only for lateness within the tolerance', async () => {
    const reserve = bindReserver(createReserver, [createRate(100)]);
    await reserve(0, [[1]]);
    expect((await reserve(110, [[1]])).nextDelayMs).toBe(90);
    expect((await reserve(211, [[1]])).nextDelayMs).toBe(100);
  });

  it('waits for the slowest of several limits', async () => {
    const reserve = bindReserver(createReserver, [createRate(100), createRate(1)]);
    expect(
      (
        await reserve(0, [
          [1, 10],
          [1, 250],
          [1, 1],
        ])
      ).delaysMs,
    ).toEqual([0, 100, 350]);
  });

  it('applies corrections, and builds no credit from a refund', async () => {
    const reserve = bindReserver(createReserver, [createRate(100)]);
    await reserve(0, [[5]]);
    expect((await reserve(0, [], [2])).nextDelayMs).toBe(700);
    expect((await reserve(0, [], [-4])).nextDelayMs).toBe(300);
    expect((await reserve(0, [[1], [1]], [-50])).delaysMs).toEqual([0, 95]);
  });
});

it('gives the same results in memory and in Redis for any sequence of requests', async () => {
  const rateArbitrary = fc.record({
    unitMs: fc.constantFrom(0.0051, 1.03, 10.3, 257.5),
    burstMs: fc.constantFrom(0, 30.9, 1000),
    toleranceMs: fc.constantFrom(0.15, 15, 125),
  });
  const createCosts = (min) => fc.array(fc.integer({ min, max: 8 }), { minLength: 3, maxLength: 3 });
  const stepArbitrary = fc.tuple(fc.nat(700), fc.array(createCosts(0), { maxLength: 5 }), createCosts(-8));
  const property = fc.asyncProperty(
    fc.array(rateArbitrary, { minLength: 1, maxLength: 3 }),
    fc.array(stepArbitrary, { minLength: 10, maxLength: 20 }),
    async (unnamedRates, steps) => {
      const rates = unnamedRates.map((rate, index) => ({ ...rate, id: `${index}` }));
      const reservers = [createMemoryReserver, createRedisReserver].map((create) => bindReserver(create, rates));
      let time = 0;
      for (const [elapsedMs, permits, adjustments] of steps) {
        time += elapsedMs;
        const [expected, actual] = await Promise.all(reservers.map((reserve) => reserve(time, permits, adjustments)));
        expect(actual).toEqual({ ...expected, usageMs: expect.closeTo(expected.usageMs, 6) });
      }
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 60 });
});

it("moves the schedule back when Redis's clock steps back", async () => {
  const reserve = bindReserver(createRedisReserver, [createRate(100)]);
  await reserve(0, [[1]]);
  expect((await reserve(-3_600_000, [[1]])).delaysMs).toEqual([100]);
});

async function startPolicy(module, rateLimit) {
  const app = await startApplication({ imports: [RetryModule.forRoot({ policies: { api: { rateLimit } } }), module] });
  return { policy: app.get(RetryService).policy('api'), getStats: () => app.get(RetryService).stats()[0].rateLimit };
}

it('stores version 1 under a key that expires and does not contain the partition key', async () => {
  const useFactory = () => ({ connection: { ...redis.connection, keyPrefix: 'shop:' }, key: 'limits' });
  const rateLimit = [
    { limit: 1, interval: '1h', shared: true },
    { limit: 50, interval: '1m', cost: 5, shared: true },
  ];
  const first = await startPolicy(RedisRateLimitModule.forRootAsync({ useFactory }), rateLimit);
  const second = await startPolicy(RedisRateLimitModule.forRootAsync({ useFactory }), rateLimit);
  await first.policy.execute(() => 'ok', { partition: 'SECRET' });

  const key = 'shop:limits:v1:api:CRexOpCRkV1UtjNvRZCVOczkUrNmGyHzhkGKJXiDswo';
  expect(await redis.client.keys('shop:*')).toEqual([key]);
  expect((await redis.client.hkeys(key)).sort()).toEqual(['attempts/3600000/0', 'cost/60000/0', 'time', 'usage']);
  expect(await redis.client.pttl(key)).toBeGreaterThan(3_600_000);
  await expect(second.policy.execute(() => 'ok', { partition: 'SECRET' })).rejects.toMatchObject({
    reason: 'rate-limit',
    retryAfter: expect.closeTo(1.03 * 3_600_000, -5),
  });
  expect(await second.policy.execute(() => 'ok', { partition: 'other' })).toBe('ok');
});

it('serves calls while Redis is unresponsive, and reports that once', async () => {
  const module = RedisRateLimitModule.forRoot({ connection: redis.url });
  const { policy, getStats } = await startPolicy(module, { limit: 1000, shared: true });
  redis.suspend();
  try {
    for (let index = 0; index < 3; index++) expect(await policy.execute(() => 'ok')).toBe('ok');
    expect(getStats().degraded).toBe(true);
  } finally {
    redis.resume();
  }
  await waitUntil(() => policy.execute(() => !getStats().degraded));
  expect(events('fault')).toMatchObject([{ policy: 'RedisRateLimitModule', source: 'sharing rate limits' }]);
});

it('follows a Sentinel failover', async () => {
  await using deployment = await startRedisSentinel();
  const module = RedisRateLimitModule.forRoot({ connection: deployment.connection });
  const { policy } = await startPolicy(module, { limit: 100, shared: true });
  await deployment.startFailover();
  // Replication copies the script's writes, not the script, so only a client's own call is counted as EVAL.
  await waitUntil(() =>
    policy.execute(async () => /cmdstat_eval/.test(await deployment.replica.client.info('commandstats'))),
  );
  expect((await deployment.replica.client.role())[0]).toBe('master');
}, 60_000);

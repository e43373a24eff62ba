import { expect, it } from '@jest/globals';
import { runFleet } from '../../lib/simulator/fleet.js';
import { NO_RETRY, PLAIN_BACKOFF } from '../../lib/simulator/strategies.js';
import { createWorkload } from '../../lib/simulator/workload.js';
import { scorePolicy, simulate } from '../../lib/testing/index.js';

it('replaces no global during a run', async () => {
  const getGlobals = () => [setTimeout, clearTimeout, performance, Math.random];
  const observed: unknown[][] = [];
  const strategy = {
    name: 'observer',
    createClient: () => (operation) => (observed.push(getGlobals()), operation()),
  };
  await runFleet(createWorkload({ batchSize: 1 }), strategy, 1);
  getGlobals().forEach((value, index) => expect(observed[0]![index]).toBe(value));
});

it.each([
  ['one commit for each lock', { batchSize: 100, lockCount: 2 }, 0.02],
  ['the rate limit', { batchSize: 100, rateLimit: 30 }, 0.3],
  ['the requests that fit in the timeout', { batchSize: 100, serviceTime: 101 }, 0.1],
  ['the requests below the shedding delay', { batchSize: 100, serviceTime: 101, shedDelay: 400 }, 0.04],
])('the server model serves %s', async (_title, fields, successRate) => {
  expect((await runFleet(createWorkload(fields), NO_RETRY, 1)).successRate).toBe(successRate);
});

it("the engine honours the server model's Retry-After", async () => {
  const workload = createWorkload({ batchSize: 2, rateLimit: 1, hasRetryAfter: true });
  const { attemptCount, addedLatency } = await runFleet(workload, PLAIN_BACKOFF, 1);
  expect([attemptCount, addedLatency.p99 > 1000]).toEqual([3, true]);
});

it.each([4, 8])(
  'the budget lets an overloaded server recover with %i attempts, and plain backoff does not',
  async (maxAttempts) => {
    const scenario = { name: 'overload', clients: 4, callsPerSecond: 100, faultDuration: '10s' } as const;
    const { runs } = await simulate({ scenario, policy: { maxAttempts } });
    const [budget, noRetry, plainBackoff] = runs.map(({ summary }) => summary.secondsToRecover);
    expect(budget).toEqual(expect.any(Number));
    expect(budget).toBeLessThanOrEqual(noRetry! + 5);
    expect(plainBackoff).toBeNull();
  },
  60_000,
);

it.each(['batch-restart', 'batch-429', 'batch-lock', 'batch-repeat', 'worker-pool'] as const)(
  'the budget loses under 5 points of success in the family %s',
  async (family) => {
    const { scenarios } = await scorePolicy({ family, count: 3 });
    expect(scenarios.map(({ costs }) => costs.successLoss < 5)).toEqual([true, true, true]);
  },
  60_000,
);

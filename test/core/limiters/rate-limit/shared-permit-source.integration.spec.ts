import { describe, expect, it, jest } from '@jest/globals';
import { RetryModule, RetryService } from '../../../../lib/index.js';
import { startApplication } from '../../../support/applications.js';
import { getResolvedPolicy } from '../../../support/internals.js';
import { createMemoryReserver } from '../../../support/memory-rate-limit-store.js';
import { advanceTime, sleep, trackPromise, useFakeTimers, useSeededJitter } from '../../../support/time.js';
import { createArray, getResultReason, getStats } from '../support.js';
import { createRecorder, getMaxInWindow } from './support.js';

useFakeTimers();
useSeededJitter();

/** Starts one application for each round-trip time. `store.downUntil` has one element for each of them. */
async function startInstances(rateLimit, roundTripsMs = [2, 2, 2]) {
  const store = { reserve: createMemoryReserver(), downUntil: roundTripsMs.map(() => 0), requestCount: 0 };
  const policies: any[] = [];
  for (const [index, roundTripMs] of roundTripsMs.entries()) {
    const app = await startApplication({ imports: [RetryModule.forRoot({ policies: { p: { rateLimit } } })] });
    const policy = app.get(RetryService).policy('p');
    getResolvedPolicy(policy).runtime.rateLimitStore = {
      async reservePermits(_policyName, _partitionKey, request) {
        store.requestCount++;
        if (performance.now() < store.downUntil[index]!) return undefined;
        await sleep(roundTripMs / 2);
        const reservation = store.reserve(request, performance.now());
        await sleep(roundTripMs / 2);
        return reservation;
      },
    };
    policies.push(policy);
  }
  const recordAll = createRecorder();
  const recorders = policies.map(() => createRecorder());
  const startCalls = (index, count, options?) =>
    createArray(count, () => trackPromise(policies[index].execute(() => (recordAll(), recorders[index]!()), options)));
  return { store, policies, startTimes: recordAll.startTimes, recorders, startCalls };
}

const countBetween = (times, start, end) => times.filter((time) => time >= start && time < end).length;

it.each([
  [{ limit: 100 }, [2, 2, 2], 5000],
  [{ limit: 1000 }, [20, 24, 28], 2000],
  [{ limit: 1, maxWait: '1d' }, [2, 4, 6], 200_000],
])(
  'shares %j among instances with round trips of %j ms, and starves none',
  async (options, roundTripsMs, durationMs) => {
    const { startTimes, recorders, startCalls } = await startInstances({ ...options, shared: true }, roundTripsMs);
    const capacity = (options.limit * durationMs) / 1000;
    for (const index of [0, 1, 2]) startCalls(index, capacity);
    await advanceTime(durationMs);
    expect(getMaxInWindow(startTimes, 1000)).toBeLessThanOrEqual(options.limit);
    expect(startTimes.length).toBeGreaterThanOrEqual(0.95 * capacity);
    for (const recorder of recorders) expect(recorder.startTimes.length).toBeGreaterThan(0.15 * capacity);
  },
);

it('enforces a shared and a local limit together', async () => {
  const { startTimes, recorders, startCalls } = await startInstances([{ limit: 40 }, { limit: 100, shared: true }]);
  startCalls(0, 400);
  await advanceTime(2000);
  for (const index of [1, 2]) startCalls(index, 200);
  await advanceTime(3000);
  expect(getMaxInWindow(recorders[0]!.startTimes, 1000)).toBeLessThanOrEqual(40);
  expect(countBetween(startTimes, 0, 2000)).toBeGreaterThan(75);
  expect(getMaxInWindow(startTimes, 1000)).toBeLessThanOrEqual(100);
  expect(countBetween(startTimes, 3000, 5000)).toBeGreaterThan(180);
});

it('refunds the reservation of a cancelled call to the other instances', async () => {
  const { startTimes, startCalls } = await startInstances({ limit: 1, shared: true });
  const controller = new AbortController();
  startCalls(0, 2, { signal: controller.signal });
  await advanceTime(1000);
  controller.abort(new Error('cancelled'));
  await advanceTime(5);
  startCalls(1, 1);
  await advanceTime(3000);
  expect(startTimes).toEqual([2, 1032]);
});

it('applies a corrected cost to the other instances', async () => {
  const { policies, startTimes, startCalls } = await startInstances({ limit: 1000, shared: true });
  void policies[0].execute((attempt) => attempt.reportCost(500));
  await advanceTime(10);
  startCalls(1, 1);
  await advanceTime(1000);
  expect(startTimes[0]).toBeCloseTo(517, -1);
});

it('allows for the round trip with a maxWait of 0', async () => {
  const { startCalls } = await startInstances({ limit: 1, maxWait: 0, shared: true });
  const results = startCalls(0, 2);
  await advanceTime(50);
  expect(results.map(getResultReason)).toEqual(['ok', 'rate-limit']);
});

it('does not start the permits that expired during an event loop stall as a burst', async () => {
  const { startTimes, startCalls } = await startInstances({ limit: 100, shared: true });
  startCalls(0, 400);
  await advanceTime(500);
  const getFakeTime = performance.now.bind(performance);
  const clock = jest.spyOn(performance, 'now').mockImplementation(() => getFakeTime() + 200);
  await advanceTime(2000);
  clock.mockRestore();
  expect(getMaxInWindow(startTimes, 1000)).toBeLessThanOrEqual(100);
  expect(getMaxInWindow(startTimes, 5)).toBeLessThanOrEqual(2);
});

describe('while the store is down', () => {
  it('keeps to the recent shares, also when the instances reconnect at different times', async () => {
    const { store, policies, startTimes, startCalls } = await startInstances({ limit: 100, shared: true });
    const results = [0, 1, 2].flatMap((index) => startCalls(index, 500));
    await advanceTime(3000);
    store.reserve = createMemoryReserver();
    store.downUntil = [4000, 4700, 5500].map((durationMs) => performance.now() + durationMs);
    await advanceTime(3000);
    expect(getStats(policies[0]).rateLimit!.degraded).toBe(true);
    await advanceTime(14_000);

    expect(getMaxInWindow(startTimes, 1000)).toBeLessThanOrEqual(110);
    expect(countBetween(startTimes, 3000, 7000)).toBeGreaterThan(0.8 * 400);
    expect(new Set(results.map(getResultReason))).toEqual(new Set(['ok']));
    expect(getStats(policies[0]).rateLimit!.degraded).toBe(false);
  });

  it('lets an instance with no history use 5% of the limit, and probes only while it has calls', async () => {
    const { store, startTimes, startCalls } = await startInstances({ limit: 100, shared: true });
    store.downUntil.fill(Infinity);
    startCalls(0, 10);
    await advanceTime(60_000);
    expect(startTimes).toEqual(createArray(10, (index) => index * 206));
    expect(store.requestCount).toBeLessThan(10);
  });
});

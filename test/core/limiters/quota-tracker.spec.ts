import { describe, expect, it } from '@jest/globals';
import { QuotaTracker } from '../../../lib/core/limiters/quota-tracker.js';
import { advanceTime, useFakeTimers } from '../../support/time.js';
import { createArray, createPolicy, createSlowOperation } from './support.js';

useFakeTimers();

/** Records one response for each remaining count at time 0, all with a reset after 30 s. */
function createTracker(...remainingCounts: number[]) {
  const tracker = new QuotaTracker();
  for (const remaining of remainingCounts) tracker.recordQuota({ remaining, resetMs: 30_000 }, 0);
  return tracker;
}

it('allows a quarter of the remaining count in flight, and all of it after 1 s without a response', () => {
  const tracker = createTracker(40);
  expect([9, 10].map((inFlightCount) => tracker.getDelay(inFlightCount, 0))).toEqual([0, 1000]);
  expect([39, 40].map((inFlightCount) => tracker.getDelay(inFlightCount, 1000))).toEqual([0, 29_000]);
});

it('lets the only client use the last request, but not a client that shares the quota', () => {
  expect(createTracker(5, 4, 3, 2, 1).getDelay(0, 0)).toBe(0);
  expect(createTracker(13, 10, 7, 4, 1).getDelay(0, 0)).toBe(30_000);
});

it('expects the highest count that it has seen after the reset', () => {
  const tracker = createTracker(...createArray(40, (index) => 40 - index));
  tracker.recordFirstInFlight(30_000);
  expect([9, 10].map((inFlightCount) => tracker.getDelay(inFlightCount, 30_000))).toEqual([0, 1000]);
});

describe('shareRetryAfter, before the first result', () => {
  async function getStartOffsets(durationMs, options = {}) {
    const policy = createPolicy({ shareRetryAfter: true, ...options });
    const operation = createSlowOperation(durationMs);
    const calls = createArray(10, () => policy.execute(operation));
    await advanceTime(10_000);
    await Promise.all(calls);
    return operation.callTimes.map((time) => time - operation.callTimes[0]!);
  }

  it.each([
    [50, 50],
    [5000, 1000],
  ])('starts 4 attempts of %d ms, and all others after %d ms', async (durationMs, offsetMs) => {
    expect(await getStartOffsets(durationMs)).toEqual(createArray(10, (index) => (index < 4 ? 0 : offsetMs)));
  });

  it('starts a call whose deadline does not allow the wait', async () => {
    expect(await getStartOffsets(50, { totalTimeout: 500 })).toEqual(createArray(10, () => 0));
  });
});

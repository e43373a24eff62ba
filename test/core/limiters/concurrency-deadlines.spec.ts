import { describe, expect, it } from '@jest/globals';
import { RetryPolicy } from '../../../lib/index.js';
import { advanceTime, sleep, trackPromise, useFakeTimers } from '../../support/time.js';

describe('a concurrency queue whose calls inherit a deadline', () => {
  useFakeTimers();

  /** A pool that completes 20 calls per second. `start(timeoutMs)` makes one call with an inherited deadline. */
  function createPool() {
    const pool = new RetryPolicy({ concurrency: { limit: 1 } });
    return (timeoutMs) => {
      const caller = new RetryPolicy({ maxAttempts: 1, totalTimeout: timeoutMs });
      const startedAt = performance.now();
      return Object.assign(trackPromise(caller.execute(() => pool.execute(() => sleep(50)))), { startedAt });
    };
  }

  async function startCalls(start, count, intervalMs) {
    const calls: any[] = [];
    for (let index = 0; index < count; index++) {
      calls.push(start(1000));
      await advanceTime(intervalMs);
    }
    return calls;
  }

  it('keeps its order while every call can finish in time', async () => {
    const calls = await startCalls(createPool(), 15, 1);
    await advanceTime(1000);
    expect(calls.map(({ at }) => at - calls[0].startedAt)).toEqual(calls.map((_, index) => 50 * (index + 1)));
  });

  it('completes calls at its full capacity under twice that load, and has no backlog afterwards', async () => {
    const start = createPool();
    const duringOverload = await startCalls(start, 200, 25);
    const afterOverload = await startCalls(start, 40, 70);
    expect(duringOverload.filter(({ state }) => state === 'resolved').length).toBeGreaterThanOrEqual(100);
    expect(Math.max(...afterOverload.slice(14).map(({ at, startedAt }) => at - startedAt))).toBeLessThan(250);
  });

  it.each([10_000, Infinity])('does not starve a call with a timeout of %p under overload', async (timeoutMs) => {
    const start = createPool();
    await startCalls(start, 100, 25);
    const call = start(timeoutMs);
    await startCalls(start, 100, 25);
    expect(call.state).toBe('resolved');
  });
});

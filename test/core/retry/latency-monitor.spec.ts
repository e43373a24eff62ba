import { describe, expect, it } from '@jest/globals';
import { ENTRY_POINTS } from '../../support/entry-points.js';
import { advanceTime, useFakeTimers, useSeededJitter } from '../../support/time.js';
import { createConcurrentCaller, createPolicyWithBudget, getBudgetStats } from '../limiters/support.js';
import { createDependency, getDistinctReasons, sendCalls } from './budget-support.js';

useFakeTimers();
useSeededJitter();

describe.each(ENTRY_POINTS)('the latency limit, through %s', (_name, call) => {
  function createFixture(mode, budget = {}) {
    const policy = createPolicyWithBudget({ budget });
    const dependency = createDependency(mode);
    const send = (durationMs) => sendCalls(() => call(policy, dependency.createOperation()), durationMs);
    /** Returns the number of retries while the dependency responds in `latencyMs`. */
    async function countRetries(latencyMs, durationMs) {
      Object.assign(dependency, { mode: 'up', latencyMs, retryTimes: [] });
      await send(durationMs);
      return dependency.retryTimes.length;
    }
    return { policy, dependency, send, countRetries };
  }

  it.each([
    [0, 1],
    [0.25, 17],
  ])('allows only the ratio %d while responses take over a third of the timeout', async (ratio, expectedCount) => {
    const { send, countRetries } = createFixture('timeout', { ratio });
    await send(5000);
    const retryCount = await countRetries(400, 4000);
    expect(Math.abs(retryCount - expectedCount)).toBeLessThanOrEqual(3);
  });

  it('resumes retries when responses take under a third of the timeout', async () => {
    const { send, countRetries } = createFixture('timeout');
    const results = await send(5000);
    await countRetries(400, 1000);
    await countRetries(250, 10_000);
    expect(getDistinctReasons(results)).toEqual(['ok']);
  });

  it('pauses again if responses slow down threefold after an outage', async () => {
    const { policy, send, countRetries } = createFixture('down');
    await send(5000);
    await countRetries(50, 500);
    await countRetries(140, 500);
    expect(getBudgetStats(policy).tokens).toBe(10);
    await countRetries(160, 500);
    expect(getBudgetStats(policy).tokens).toBeLessThan(2);
  });

  it('ignores a timeout if a later attempt has succeeded quickly', async () => {
    const { policy, dependency, send, countRetries } = createFixture('timeout');
    await send(1500);
    await countRetries(10, 3000);
    dependency.mode = 'timeout';
    await send(50);
    await countRetries(10, 800);
    await advanceTime(60);
    expect(getBudgetStats(policy).tokens).toBe(9);
  });

  it('expires, so that a dependency can become permanently slower', async () => {
    const { policy, send, countRetries } = createFixture('down');
    await send(1000);
    await countRetries(10, 3000);
    await countRetries(500, 2000);
    expect(getBudgetStats(policy).tokens).toBeLessThan(10);
    await countRetries(500, 27_000);
    expect(getBudgetStats(policy).tokens).toBe(10);
  });

  it('completes a batch in which every first attempt times out', async () => {
    const { policy, dependency } = createFixture('timeout');
    const { results } = createConcurrentCaller(call)(policy, 100, dependency.createOperation);
    await advanceTime(1);
    Object.assign(dependency, { mode: 'up', latencyMs: 500 });
    await advanceTime(3000);
    expect(getDistinctReasons(results)).toEqual(['ok']);
  });
});

import { describe, expect, it } from '@jest/globals';
import { ENTRY_POINTS } from '../../support/entry-points.js';
import { createFailingOperation, createFlakyOperation, createHttpError } from '../../support/failures.js';
import { advanceTime, runTimersAndTrack, useFakeTimers } from '../../support/time.js';
import {
  countAttempts,
  createConcurrentCaller,
  createPolicyWithBudget,
  getBudgetStats,
  getResultReason,
} from '../limiters/support.js';

useFakeTimers();

describe.each(ENTRY_POINTS)('a strict budget, through %s', (_name, call) => {
  const startBatch = createConcurrentCaller(call);
  const createStrictPolicy = (budget = {}) => createPolicyWithBudget({ budget: { strict: true, ...budget } });

  it('cancels the retries beyond burst, and delays none', async () => {
    const { operations, results } = startBatch(createStrictPolicy(), 100, () => createFlakyOperation(1));
    await advanceTime(100);
    expect(countAttempts(operations)).toBe(110);
    expect(results.map(getResultReason)).toEqual([...Array(10).fill('ok'), ...Array(90).fill('budget')]);
  });

  it('adds ratio for each failed first attempt, and nothing for a retry', async () => {
    const policy = createStrictPolicy({ burst: 1, ratio: 0.25 });
    const operation = createFailingOperation();
    for (let count = 0; count < 21; count++) await runTimersAndTrack(call(policy, operation));
    expect(operation.callTimes).toHaveLength(21 + 1 + 5);
  });

  it('adds ratio for each successful first attempt, and a token for every 5 s without a failure', async () => {
    const policy = createStrictPolicy({ ratio: 0.5 });
    startBatch(policy, 20, () => createFlakyOperation(1));
    await advanceTime(100);
    for (let count = 0; count < 4; count++) await call(policy, createFlakyOperation(0));
    expect(getBudgetStats(policy)).toEqual({ tokens: 2, queued: 0 });
    await advanceTime(15_000);
    expect(getBudgetStats(policy).tokens).toBe(5);
  });

  it('retries nothing after more than burst consecutive timeouts', async () => {
    const { operations } = startBatch(createStrictPolicy(), 11, () =>
      createFailingOperation(() => createHttpError(504)),
    );
    await advanceTime(1000);
    expect(countAttempts(operations)).toBe(11);
  });
});

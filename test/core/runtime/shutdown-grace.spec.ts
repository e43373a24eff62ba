import { describe, expect, it, jest } from '@jest/globals';
import { ENTRY_POINTS } from '../../support/entry-points.js';
import { createFailingOperation, createFlakyOperation } from '../../support/failures.js';
import { startApplicationWithPolicy } from '../../support/policies.js';
import { advanceTime, sleep, trackPromise, useFakeTimers } from '../../support/time.js';
import { createArray, createSlowOperation, getResultReason } from '../limiters/support.js';

useFakeTimers();

describe.each(ENTRY_POINTS)('app.close() during the delay of calls through %s', (_name, call) => {
  it.each([
    [
      'gives them the attempt if the delay ends within shutdownTimeout',
      2000,
      () => createFlakyOperation(1),
      'ok',
      2000,
    ],
    ['gives them no attempt after that one', 100, createFailingOperation, 'shutdown', 100],
    ['ends them at once if the delay ends later', 4000, () => createFlakyOperation(1), 'shutdown', 0],
  ])('%s', async (_description, initialDelay, createOperation, expected, endTime) => {
    const { app, policy } = await startApplicationWithPolicy({ initialDelay, jitter: 'none' });
    // Enough calls for the budget to delay them further.
    const results = createArray(50, () => trackPromise(call(policy, createOperation())));
    await advanceTime(0);
    const closing = trackPromise(app.close());
    await jest.runAllTimersAsync();
    expect(new Set(results.map((result) => `${getResultReason(result)} at ${result.at}`))).toEqual(
      new Set([`${expected} at ${endTime}`]),
    );
    expect(closing.at).toBe(endTime);
  });
});

describe.each(ENTRY_POINTS)('app.close() with queued calls through %s', (_name, call) => {
  it.each([{ concurrency: 1 }, { rateLimit: { limit: 1, interval: 600 } }])(
    'starts calls under %j for half of shutdownTimeout, and lets them finish',
    async (options) => {
      const { app, policy } = await startApplicationWithPolicy(options);
      const results = createArray(5, () => trackPromise(call(policy, createSlowOperation(600))));
      await advanceTime(0);
      const closing = trackPromise(app.close());
      await jest.runAllTimersAsync();
      expect(results.map(getResultReason)).toEqual(['ok', 'ok', 'ok', 'shutdown', 'shutdown']);
      expect([results[4].at, closing.at]).toEqual([1500, results[2].at]);
    },
  );
});

it('lets a running beforeRetry hook lead to its attempt during app.close()', async () => {
  const { app, policy } = await startApplicationWithPolicy({ initialDelay: 0, beforeRetry: () => sleep(500) });
  const result = trackPromise(policy.execute(createFlakyOperation(1)));
  await advanceTime(100);
  trackPromise(app.close());
  await jest.runAllTimersAsync();
  expect(getResultReason(result)).toBe('ok');
});

import { expect, it, jest } from '@jest/globals';
import { RetryPolicy } from '../../../lib/index.js';
import { createFailingOperation, createFlakyOperation } from '../../support/failures.js';
import { startApplicationWithPolicy } from '../../support/policies.js';
import { advanceTime, runTimersAndTrack, trackPromise, useFakeTimers } from '../../support/time.js';
import { getResultReason, createArray } from '../limiters/support.js';

useFakeTimers();

const createPolicyWithDelay = (initialDelay) => new RetryPolicy({ initialDelay, jitter: 'none', budget: false });

/** Runs `action` while 1,000 other calls are in backoff, which makes the scheduler share timers between calls. */
async function runWithSharedTimers(action) {
  const [policy, controller] = [createPolicyWithDelay('20s'), new AbortController()];
  for (let count = 0; count < 1000; count++)
    trackPromise(policy.execute(createFailingOperation(), { signal: controller.signal }));
  await advanceTime(0);
  try {
    await action(jest.getTimerCount());
  } finally {
    controller.abort();
  }
  expect(jest.getTimerCount()).toBe(0);
}

it('shares one timer among calls with the same due time, and resumes each on time', () =>
  runWithSharedTimers(async (initialTimerCount) => {
    const results = [100, 100, 200].map((delay) =>
      trackPromise(createPolicyWithDelay(delay).execute(createFlakyOperation(1))),
    );
    await advanceTime(100);
    results.push(trackPromise(createPolicyWithDelay(100).execute(createFlakyOperation(1))));
    await advanceTime(0);
    expect(jest.getTimerCount()).toBe(initialTimerCount + 1);
    await advanceTime(1000);
    expect(results.map(({ at }) => at)).toEqual([100, 100, 200, 200]);
  }));

it('resumes a call when another call with the same due time is cancelled, before or after it is scheduled', () =>
  runWithSharedTimers(async () => {
    const results: any[] = [];
    for (let count = 0; count < 2; count++) {
      const controller = new AbortController();
      trackPromise(createPolicyWithDelay(100).execute(createFailingOperation(), { signal: controller.signal }));
      await advanceTime(0);
      controller.abort();
      results.push(trackPromise(createPolicyWithDelay(100).execute(createFlakyOperation(1))));
    }
    await advanceTime(1000);
    expect(results.map(({ at }) => at)).toEqual([100, 100]);
  }));

it('returns to one timer for each call after the number of waiting calls drops', async () => {
  await runWithSharedTimers(() => {});
  const calls = Promise.all([1, 2].map(() => createPolicyWithDelay(100).execute(createFlakyOperation(1))));
  await advanceTime(0);
  expect(jest.getTimerCount()).toBe(2);
  await runTimersAndTrack(calls);
});

it('settles all calls on a shared timer at shutdown, after one of them was cancelled', async () => {
  const { app, policy } = await startApplicationWithPolicy({ initialDelay: 100, jitter: 'none', budget: false });
  const controller = new AbortController();
  const results = createArray(1000, () => trackPromise(policy.execute(createFailingOperation())));
  await advanceTime(0);
  trackPromise(policy.execute(createFailingOperation(), { signal: controller.signal }));
  await advanceTime(0);
  results.push(trackPromise(policy.execute(createFailingOperation())));
  await advanceTime(0);
  controller.abort();
  await app.close();
  await advanceTime(0);
  expect(new Set(results.map(getResultReason))).toEqual(new Set(['shutdown']));
});

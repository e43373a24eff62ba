import { expect, it } from '@jest/globals';
import { createFailure, createFlakyOperation } from '../../support/failures.js';
import { runTimersAndTrack, trackPromise, advanceTime, useFakeTimers } from '../../support/time.js';
import { createArray, createPolicyWithBreaker, getStats } from './support.js';

useFakeTimers();

it.each([
  ['a delay that the calls wait for', 200, { maxAttempts: 4 }, 'closed'],
  ['a delay that later calls wait for', 200, { shareRetryAfter: true }, 'closed'],
  ['a delay that nothing waits for', 200, { maxAttempts: 1 }, 'open'],
  ['a delay above maxRetryAfter', 61_000, { maxAttempts: 4 }, 'open'],
  ['no delay', undefined, { maxAttempts: 4 }, 'open'],
])('after throttling with %s (%p ms, %j), the circuit is %s', async (_description, retryAfter, options, expected) => {
  const policy = createPolicyWithBreaker({}, options);
  const calls = Promise.allSettled(
    createArray(25, () => policy.execute(createFlakyOperation(1, () => createFailure('throttled', retryAfter)))),
  );
  trackPromise(calls);
  await advanceTime(0);
  expect(getStats(policy).circuitBreaker!.state).toBe(expected);
  await runTimersAndTrack(calls);
});

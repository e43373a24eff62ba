import { describe, expect, it, jest } from '@jest/globals';
import { CallRejectedError, RetryPolicy } from '../../../lib/index.js';
import { ENTRY_POINTS } from '../../support/entry-points.js';
import { createFailingOperation, createFailure, createFlakyOperation, neverSettle } from '../../support/failures.js';
import { setRandom } from '../../support/internals.js';
import { advanceTime, runTimersAndTrack, trackPromise, useFakeTimers, useSeededJitter } from '../../support/time.js';
import { startAndFlush, getResultReason, createPolicy, getStats, createSlowOperation, createArray } from './support.js';

useFakeTimers();
useSeededJitter();

const HOUR_MS = 3_600_000;
const createThrottledPolicy = (options = {}) => createPolicy({ adaptiveThrottle: true, ...options });

/**
 * Returns a function that sends `perSecond` calls through each of `policies` to a dependency that fails when
 * `shouldFail` returns true.
 */
function createTrafficGenerator(call, policies, perSecond) {
  const throttledError = createFailure('throttled');
  const batchSize = Math.ceil(perSecond / 2);
  let shouldFail = (_count) => false;
  let count = 0;

  /** Returns, for each policy, the attempts that reached the dependency divided by the calls made. */
  return async (seconds, behaviour = shouldFail) => {
    shouldFail = behaviour;
    const attemptCounts = policies.map(() => 0);
    const send = (index) => async () => (
      attemptCounts[index]++,
      shouldFail(++count) ? Promise.reject(throttledError) : 'ok'
    );
    for (let callCount = 0; callCount < seconds * perSecond; callCount += batchSize) {
      createArray(batchSize, () => policies.forEach((policy, index) => call(policy, send(index)).catch(() => {})));
      await advanceTime((1000 * batchSize) / perSecond);
    }
    return attemptCounts.map((attemptCount) => attemptCount / (seconds * perSecond));
  };
}
const [neverFail, alwaysFail, failOneIn20] = [() => false, () => true, (count) => count % 20 === 0];

async function expectThrottlingAndRecovery(call, perSecond) {
  const sendTraffic = createTrafficGenerator(call, [new RetryPolicy({ adaptiveThrottle: true })], perSecond);
  expect(await sendTraffic(10, neverFail)).toEqual([1]);
  const [rate] = await sendTraffic(60, alwaysFail);
  expect(rate).toBeLessThan(0.3);
  expect(rate).toBeGreaterThan(0.05);
  await sendTraffic(25, neverFail);
  expect(await sendTraffic(5)).toEqual([1]);
  expect(jest.getTimerCount()).toBe(0);
}

describe.each(ENTRY_POINTS)('through %s', (_name, call) => {
  const failConcurrently = (policy, count) =>
    startAndFlush(Promise.allSettled(createArray(count, () => call(policy, createFailingOperation()))));
  /** Returns how many of 100 calls are admitted. Those are then aborted, so only rejections affect the throttle. */
  function countAdmittedCalls(policy) {
    const [controller, operation] = [new AbortController(), jest.fn(neverSettle)];
    createArray(100, () => trackPromise(call(policy, operation, controller.signal)));
    controller.abort();
    return operation.mock.calls.length;
  }

  it.each([2, 50])('reduces load during an outage and recovers within 30 s, at %i calls per second', (perSecond) =>
    expectThrottlingAndRecovery(call, perSecond),
  );

  it('rejects with a CallRejectedError, which is not retried', async () => {
    const policy = createThrottledPolicy();
    await failConcurrently(policy, 20);
    setRandom(() => 0);
    const operation = createFlakyOperation(0);
    const result = await runTimersAndTrack(call(policy.with({ maxAttempts: 5 }), operation));
    expect(result.error).toBeInstanceOf(CallRejectedError);
    expect(result).toMatchObject({ at: 0, error: { reason: 'adaptive-throttle', statusCode: 503 } });
    expect(operation.callTimes).toEqual([]);
  });

  it('does not add a rejected call to the concurrency queue', async () => {
    const policy = createThrottledPolicy({ concurrency: 1 });
    setRandom(() => 0.99);
    await failConcurrently(policy, 20);
    trackPromise(call(policy, neverSettle));
    setRandom(() => 0);
    expect(getResultReason(await startAndFlush(call(policy, createFlakyOperation(0))))).toBe('adaptive-throttle');
    expect(getStats(policy).concurrency).toEqual({ running: 1, queued: 0 });
  });

  it('does not reject an admitted call after it has waited in the concurrency queue', async () => {
    const policy = createThrottledPolicy({ concurrency: 1 });
    const results = createArray(2, () => trackPromise(call(policy, createSlowOperation(100))));
    await advanceTime(200);
    expect(results.map(getResultReason)).toEqual(['ok', 'ok']);
  });

  it("throws the previous attempt's error when it rejects a retry", async () => {
    const policy = createThrottledPolicy({ maxAttempts: 5 });
    const results = createArray(20, () => trackPromise(call(policy, createFailingOperation())));
    setRandom(() => 0);
    await advanceTime(100);
    expect(results.map(getResultReason)).toEqual(Array(20).fill('adaptive-throttle'));
    expect(results[0].error.message).toBe('boom');
  });

  it('allows all attempts of a call that is made once per hour', async () => {
    const policy = new RetryPolicy({ adaptiveThrottle: true });
    setRandom(() => 0);
    for (let hour = 0; hour < 5; hour++) {
      expect(getResultReason(await runTimersAndTrack(call(policy, createFlakyOperation(3))))).toBe('ok');
      await advanceTime(HOUR_MS);
    }
  });

  it('rejects nothing until the window contains five attempts', async () => {
    const policy = createThrottledPolicy();
    await failConcurrently(policy, 4);
    expect(countAdmittedCalls(policy)).toBe(100);
    await failConcurrently(policy, 1);
    expect(countAdmittedCalls(policy)).toBeLessThan(20);
  });

  it.each([
    [{}, 9, 20, 11 / 30],
    [{ k: 1.5 }, 10, 9, 4 / 20],
    [{}, 0, 99, 0.95],
  ])(
    'with %j, %i successes and %i failures, rejects with probability %d',
    async (adaptiveThrottle, accepted, failed, rate) => {
      const getReasonForRandom = async (random) => {
        const policy = createThrottledPolicy({ adaptiveThrottle });
        createArray(accepted, () => trackPromise(call(policy, createFlakyOperation(0))));
        await failConcurrently(policy, failed);
        setRandom(() => random);
        return getResultReason(await startAndFlush(call(policy, createFlakyOperation(0))));
      };
      expect([await getReasonForRandom(rate - 0.001), await getReasonForRandom(rate)]).toEqual([
        'adaptive-throttle',
        'ok',
      ]);
    },
  );

  it('does not count a 404, an aborted call or a slow call as a failure', async () => {
    const policy = createThrottledPolicy();
    await failConcurrently(policy, 10);
    setRandom(() => 0.99);
    const notFound = createFailingOperation(() => createFailure('permanent'));
    createArray(10, () => trackPromise(call(policy, notFound)));
    createArray(50, () => trackPromise(call(policy, createSlowOperation(1000))));
    countAdmittedCalls(policy);
    await advanceTime(0);
    setRandom(() => 0);
    expect(countAdmittedCalls(policy)).toBe(100);
  });

  it.each([-HOUR_MS, HOUR_MS])(
    'throttles after 200 failures and recovers, when the system time changes by %i ms',
    async (offsetMs) => {
      const policy = createThrottledPolicy();
      await failConcurrently(policy, 200);
      jest.setSystemTime(Date.now() + offsetMs);
      await advanceTime(6000);
      expect(countAdmittedCalls(policy)).toBeLessThan(20);
      expect(jest.getTimerCount()).toBe(0);
      await advanceTime(1000);
      expect(countAdmittedCalls(policy)).toBe(100);
    },
  );

  it('recovers when retryOnResult rejects every result, because its own rejections are not failures', async () => {
    const policy = createThrottledPolicy({ retryOnResult: () => true });
    const sendTraffic = createTrafficGenerator(call, [policy], 10);
    await sendTraffic(10, alwaysFail);
    await sendTraffic(10, neverFail);
    expect(await sendTraffic(5)).toEqual([1]);
  });

  it('rejects background calls first and critical calls last', async () => {
    const policy = createThrottledPolicy();
    const policies = ['critical', 'normal', 'background'].map((priority: any) => policy.with({ priority }));
    const sendTraffic = createTrafficGenerator(call, policies, 20);
    /** The dependency accepts `capacity` of the 60 calls in each second. */
    const getRatesAtCapacity = async (capacity) => {
      const accepted: number[] = [];
      const isFull = () =>
        (accepted.at(-capacity) ?? -Infinity) > performance.now() - 1000 || !accepted.push(performance.now());
      await sendTraffic(15, isFull);
      return sendTraffic(10);
    };
    const closeTo = (rate) => expect.closeTo(rate, 0.6);
    expect(await getRatesAtCapacity(25)).toEqual([1, 1, closeTo(0.5)]);
    expect(await getRatesAtCapacity(15)).toEqual([1, closeTo(0.5), closeTo(0.05)]);
    expect(await getRatesAtCapacity(5)).toEqual([closeTo(0.5), closeTo(0.05), closeTo(0.05)]);
  });
});

describe('through execute', () => {
  const call = ENTRY_POINTS[0]![1];

  it('reduces load during an outage and recovers within 30 s, at 1,000 calls per second', () =>
    expectThrottlingAndRecovery(call, 1000));

  it.each(['critical', 'normal', 'background'])(
    'recovers when all calls are %s and 1 in 20 still fails after the outage',
    async (priority) => {
      const sendTraffic = createTrafficGenerator(call, [createThrottledPolicy({ priority })], 50);
      expect((await sendTraffic(20, alwaysFail))[0]).toBeLessThan(0.3);
      await sendTraffic(25, failOneIn20);
      expect(await sendTraffic(5)).toEqual([1]);
    },
  );

  it('recovers within one window of the last failure, also with k = 1', async () => {
    const sendTraffic = createTrafficGenerator(
      call,
      [createThrottledPolicy({ adaptiveThrottle: { k: 1, window: '4s' } })],
      50,
    );
    await sendTraffic(10, alwaysFail);
    await sendTraffic(4, neverFail);
    expect(await sendTraffic(1)).toEqual([1]);
  });
});

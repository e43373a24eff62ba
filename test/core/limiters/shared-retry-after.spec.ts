import { describe, expect, it, jest } from '@jest/globals';
import { AsyncLocalStorage } from 'node:async_hooks';
import { ENTRY_POINTS } from '../../support/entry-points.js';
import {
  createFailingOperation,
  createFailure,
  createFlakyOperation,
  createHttpError,
} from '../../support/failures.js';
import { startApplicationWithPolicy } from '../../support/policies.js';
import { advanceTime, runTimersAndTrack, trackPromise, useFakeTimers, useSeededJitter } from '../../support/time.js';
import { startAndFlush, getResultReason, createPolicy, createSlowOperation, createArray } from './support.js';

useFakeTimers();
useSeededJitter();

const createSharingPolicy = (options = {}) => createPolicy({ shareRetryAfter: true, ...options });
const createThrottledOperation = (retryAfterMs) =>
  createFailingOperation(() => createFailure('throttled', retryAfterMs));

describe.each(ENTRY_POINTS)('through %s', (_name, call) => {
  async function createPolicyWithActiveDelay(retryAfterMs, options = {}) {
    const policy = createSharingPolicy(options);
    await startAndFlush(call(policy, createThrottledOperation(retryAfterMs)));
    return policy;
  }

  it('delays another call for the remaining Retry-After of a 429, and sets no timer until a call waits', async () => {
    const policy = createSharingPolicy();
    await startAndFlush(call(policy, () => Promise.reject(createHttpError(429, 'get', { 'retry-after': '5' }))));
    expect(jest.getTimerCount()).toBe(0);
    await advanceTime(2000);
    expect(await runTimersAndTrack(call(policy, createFlakyOperation(0)))).toMatchObject({ value: 'ok', at: 5000 });
    expect(getResultReason(await startAndFlush(call(policy, createFlakyOperation(0))))).toBe('ok');
  });

  it('is disabled by default', async () => {
    expect(
      getResultReason(
        await startAndFlush(
          call(await createPolicyWithActiveDelay(5000, { shareRetryAfter: undefined }), createFlakyOperation(0)),
        ),
      ),
    ).toBe('ok');
  });

  it('admits a call synchronously when the Retry-After delay has just elapsed', async () => {
    const policy = await createPolicyWithActiveDelay(5000);
    await advanceTime(5000);
    const operation = createFlakyOperation(0);
    trackPromise(call(policy, operation));
    expect(operation.callTimes).toEqual([5000]);
  });

  it('delays a retry whose own backoff has elapsed, without using an attempt', async () => {
    const policy = createSharingPolicy({ maxAttempts: 2 });
    const [other, throttled] = [
      createFlakyOperation(1),
      createFlakyOperation(1, () => createFailure('throttled', 5000)),
    ];
    await runTimersAndTrack(Promise.all([call(policy, other), call(policy, throttled)]));
    expect([other.callTimes, throttled.callTimes]).toEqual(Array(2).fill([0, 5000]));
  });

  it('delays the calls in the concurrency queue, even beyond maxWait', async () => {
    const policy = createSharingPolicy({ concurrency: { limit: 1, maxWait: '1s' } });
    const queued = createSlowOperation(100);
    trackPromise(call(policy, createSlowOperation(100, createThrottledOperation(5000))));
    await runTimersAndTrack(Promise.all(createArray(3, () => call(policy, queued))));
    expect(queued.callTimes).toEqual([5100, 5200, 5300]);
  });

  it('jitters the waiting calls over 25% of the Retry-After delay', async () => {
    const policy = await createPolicyWithActiveDelay(4000, { jitter: 'proportional' });
    const operation = createFlakyOperation(0);
    await runTimersAndTrack(Promise.all(createArray(100, () => call(policy, operation))));
    expect(operation.callTimes[0]).toBeGreaterThanOrEqual(4000);
    expect(operation.callTimes[0]).toBeLessThan(4100);
    expect(operation.callTimes[99]).toBeGreaterThan(4900);
    expect(operation.callTimes[99]).toBeLessThanOrEqual(5000);
  });

  it.each([
    [8000, 9000],
    [1000, 5000],
  ])(
    'waits for the later of two delays when one of %i ms arrives during the first',
    async (secondDelayMs, expectedTime) => {
      const policy = createSharingPolicy();
      trackPromise(call(policy, createSlowOperation(1000, createThrottledOperation(secondDelayMs))));
      await startAndFlush(call(policy, createThrottledOperation(5000)));
      const early = trackPromise(call(policy, createFlakyOperation(0)));
      await advanceTime(3000);
      expect([await runTimersAndTrack(call(policy, createFlakyOperation(0))), early]).toMatchObject([
        { at: expectedTime },
        { at: expectedTime },
      ]);
    },
  );

  it.each([
    [{ maxRetryAfter: 4999 }, 'shared-retry-after'],
    [{ maxRetryAfter: 5000 }, 'ok'],
    [{ totalTimeout: 5000 }, 'shared-retry-after'],
    [{ totalTimeout: 5001 }, 'ok'],
  ])('with %j and a Retry-After of 5 s, results in %s', async (override, expected) => {
    const result = await runTimersAndTrack(
      call((await createPolicyWithActiveDelay(5000)).with(override), createFlakyOperation(0)),
    );
    expect(getResultReason(result)).toBe(expected);
    expect(result).toMatchObject(expected === 'ok' ? { at: 5000 } : { at: 0, error: { retryAfter: 5000 } });
  });

  it('limits the shared delay to 15 minutes, regardless of Retry-After and system time changes', async () => {
    const policy = await createPolicyWithActiveDelay(365 * 86_400_000);
    jest.setSystemTime(Date.now() + 3_600_000);
    expect((await startAndFlush(call(policy, createFlakyOperation(0)))).error).toMatchObject({ retryAfter: 900_000 });
    await advanceTime(900_000);
    expect(getResultReason(await startAndFlush(call(policy, createFlakyOperation(0))))).toBe('ok');
  });

  it('does not reapply an elapsed Retry-After delay when the call succeeds', async () => {
    const policy = createSharingPolicy({ maxAttempts: 2 });
    const operation = createFlakyOperation(1, () => createFailure('throttled', 5000));
    await runTimersAndTrack(call(policy, operation));
    expect(getResultReason(await startAndFlush(call(policy, createFlakyOperation(0))))).toBe('ok');
  });

  it('rejects a waiting call on abort, and resumes the others in their own async context', async () => {
    const policy = await createPolicyWithActiveDelay(5000);
    const [controller, storage] = [new AbortController(), new AsyncLocalStorage()];
    const getStore = () => storage.getStore();
    const results = [undefined, controller.signal, undefined].map((signal, id) =>
      trackPromise(storage.run(id, call, policy, getStore, signal)),
    );
    controller.abort();
    await advanceTime(0);
    expect(jest.getTimerCount()).toBe(2);
    await advanceTime(5000);
    expect(results).toMatchObject([{ value: 0 }, { at: 0, error: controller.signal.reason }, { value: 2 }]);
  });

  it('rejects a waiting call at shutdown, and runs one attempt of a later call without a delay', async () => {
    const { policy, retry } = await startApplicationWithPolicy({ shareRetryAfter: true, maxAttempts: 1 });
    await startAndFlush(call(policy, createThrottledOperation(50_000)));
    const waiting = trackPromise(call(policy, createFlakyOperation(0)));
    retry.shutdown();
    expect(getResultReason(await startAndFlush(call(policy, createFlakyOperation(0))))).toBe('ok');
    expect(getResultReason(waiting)).toBe('shutdown');
    expect(jest.getTimerCount()).toBe(0);
  });
});

it('queues 100,000 calls, rejects the next, and accepts calls again after the queue drains', async () => {
  const policy = createSharingPolicy();
  await startAndFlush(policy.execute(createThrottledOperation(5000)));
  const succeed = () => 'ok';
  const waiting = createArray(100_000, () => policy.execute(succeed));
  expect((await startAndFlush(policy.execute(succeed))).error).toMatchObject({
    reason: 'queue-full',
    retryAfter: 5000,
  });
  jest.advanceTimersByTime(5000);
  await Promise.all(waiting);
  await startAndFlush(policy.execute(createThrottledOperation(5000)));
  expect(await runTimersAndTrack(policy.execute(succeed))).toMatchObject({ value: 'ok', at: 10_000 });
});

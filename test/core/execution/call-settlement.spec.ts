import { describe, expect, it, jest } from '@jest/globals';
import { getEventListeners } from 'node:events';
import { getGiveUpInfo, RetryPolicy } from '../../../lib/index.js';
import { ENTRY_POINTS } from '../../support/entry-points.js';
import {
  createFailingOperation,
  createFailure,
  createFlakyOperation,
  createHttpError,
  neverSettle,
} from '../../support/failures.js';
import { useEvents } from '../../support/logs.js';
import { advanceTime, runTimersAndTrack, sleep, trackPromise, useFakeTimers } from '../../support/time.js';
import { startAndFlush, getResultReason, createPolicy, getStats, createSlowOperation } from '../limiters/support.js';

useFakeTimers();
const events = useEvents();

const throwHookError = () => {
  throw new Error('hook');
};

describe.each(ENTRY_POINTS)('call settlement through %s', (_name, call) => {
  it.each([
    ['succeeded', () => createFlakyOperation(0)],
    ['succeeded on a retry', () => createFlakyOperation(1)],
    ['failed', () => createFailingOperation()],
  ])('decrements openCalls and removes the abort listener after the call has %s', async (_outcome, createOperation) => {
    const [policy, { signal }] = [createPolicy({ maxAttempts: 2 }), new AbortController()];
    await runTimersAndTrack(call(policy, createOperation(), signal));
    expect(getStats(policy).openCalls).toBe(0);
    expect(getEventListeners(signal, 'abort')).toEqual([]);
  });

  it('counts a totalTimeout as a dependency failure', async () => {
    const policy = createPolicy({ totalTimeout: 100 });
    await runTimersAndTrack(call(policy, neverSettle));
    expect(getStats(policy).failuresInARow).toBe(1);
  });

  it.each([
    ['retryOnResult rejected every result', { retryOnResult: () => true }, () => 'not yet'],
    ['the error matches neverRetryOn', { neverRetryOn: RangeError }, () => Promise.reject(new RangeError())],
  ])('does not count a dependency failure if %s', async (_condition, options, operation) => {
    const policy = createPolicy({ maxAttempts: 2, ...options });
    await runTimersAndTrack(call(policy, operation));
    expect(getStats(policy).failuresInARow).toBe(0);
  });

  it('does not count a success if retryOnResult aborts the call', async () => {
    const controller = new AbortController();
    const policy = createPolicy({ maxAttempts: 2, retryOnResult: () => (controller.abort(), false) });
    expect(getResultReason(await runTimersAndTrack(call(policy, createFlakyOperation(1), controller.signal)))).toBe(
      'aborted',
    );
    expect(getStats(policy).failuresInARow).toBe(1);
  });

  it('reports hook-failed if retryOnResult throws', async () => {
    expect(
      getResultReason(
        await runTimersAndTrack(call(createPolicy({ retryOnResult: throwHookError }), createFlakyOperation(0))),
      ),
    ).toBe('hook-failed');
  });

  it('emits no retry event and leaves no timer if backoff aborts the call', async () => {
    const controller = new AbortController();
    const policy = createPolicy({ maxAttempts: 2, backoff: () => (controller.abort(), 100) });
    expect(getResultReason(await startAndFlush(call(policy, createFailingOperation(), controller.signal)))).toBe(
      'aborted',
    );
    expect([events('retry'), jest.getTimerCount()]).toEqual([[], 0]);
  });

  it('does not call backoff if retryOn aborts the call', async () => {
    const [controller, backoff] = [new AbortController(), jest.fn(() => 100)];
    const policy = createPolicy({ maxAttempts: 2, backoff, retryOn: () => (controller.abort(), true) });
    await runTimersAndTrack(call(policy, createFailingOperation(), controller.signal));
    expect(backoff).not.toHaveBeenCalled();
  });

  it('does not enter the concurrency queue if beforeRetry resolves after totalTimeout', async () => {
    const policy = createPolicy({ concurrency: 1 });
    const slowHook = policy.with({ maxAttempts: 2, totalTimeout: 200, beforeRetry: () => sleep(200) });
    const result = await startAndFlush(call(slowHook, createFailingOperation()));
    trackPromise(call(policy, createSlowOperation(1000)));
    await advanceTime(300);
    expect(getResultReason(result)).toBe('total-timeout');
    expect(getStats(policy).concurrency).toEqual({ running: 1, queued: 0 });
  });

  it('reports the reason for the last failure, not budget, after a deferred retry', async () => {
    const policy = createPolicy({ maxAttempts: 4, budget: { burst: 0, maxWait: 0 } });
    trackPromise(call(policy, createSlowOperation(150)));
    const operation = createFailingOperation((attempt) => createFailure(attempt === 1 ? 'transient' : 'permanent'));
    expect(getResultReason(await runTimersAndTrack(call(policy, operation)))).toBe('not-retryable');
    expect(operation.callTimes).toHaveLength(2);
    expect(operation.callTimes[1]).toBeGreaterThan(100);
  });

  it('emits an event for each result that retryOnResult rejects', async () => {
    await runTimersAndTrack(call(createPolicy({ maxAttempts: 2, retryOnResult: () => true }), createFlakyOperation(0)));
    const rejected = { kind: 'unknown', code: 'RESULT_REJECTED' };
    expect([...events('retry'), ...events('give-up')]).toMatchObject([rejected, rejected]);
  });
});

describe('a call that reads idempotencyKey', () => {
  it.each([
    ['ambiguous', 'may have taken effect'],
    ['transient', 'was rejected like the others'],
  ])('is reported as %s if its first attempt %s', async (kind) => {
    const operation = createFailingOperation((attempt) => createFailure(attempt === 1 ? kind : 'transient'));
    const policy = new RetryPolicy({ idempotent: true });
    const { error } = await runTimersAndTrack(policy.execute(({ idempotencyKey }) => idempotencyKey && operation()));
    expect(getGiveUpInfo(error)).toMatchObject({ kind, reason: 'max-attempts' });
  });
});

it.each([
  ...['get', 'head', 'options', 'trace', 'put', 'delete', 'query'].map((method) => [method, 'max-attempts']),
  ['post', 'not-idempotent'],
  ['patch', 'not-idempotent'],
])('for %s with repeated 504 responses, gives up with %s', async (method, reason) => {
  const operation = createFailingOperation(() => createHttpError(504, method));
  expect(getResultReason(await runTimersAndTrack(new RetryPolicy().execute(operation)))).toBe(reason);
});

it('names backoff in the hook error when it returns an invalid duration', async () => {
  await runTimersAndTrack(createPolicy({ maxAttempts: 2, backoff: () => -1 }).execute(createFlakyOperation(1)));
  expect(events('fault')[0].error.message).toMatch(/^backoff: its result is -1/);
});

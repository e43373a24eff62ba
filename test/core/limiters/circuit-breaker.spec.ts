import { describe, expect, it, jest } from '@jest/globals';
import { CallRejectedError, classifyFailure, getGiveUpInfo } from '../../../lib/index.js';
import { ENTRY_POINTS } from '../../support/entry-points.js';
import {
  createFailingOperation,
  createFailure,
  createFlakyOperation,
  createHttpError,
  neverSettle,
} from '../../support/failures.js';
import { setRandom } from '../../support/internals.js';
import { useEvents } from '../../support/logs.js';
import { advanceTime, runTimersAndTrack, trackPromise, useFakeTimers, useSeededJitter } from '../../support/time.js';
import {
  startAndFlush,
  createPolicyWithBreaker,
  getResultReason,
  createSequentialCaller,
  createSlowOperation,
  createArray,
} from './support.js';

useFakeTimers();
useSeededJitter();
const events = useEvents();

const getStateChanges = () => events('breaker').map(({ state }) => state);

describe.each(ENTRY_POINTS)('the circuit breaker, through %s', (_name, call) => {
  const { tryOnce, repeat } = createSequentialCaller(call);

  it('opens after 20 failures, and then rejects immediately with the time until the probe as retryAfter', async () => {
    const policy = createPolicyWithBreaker();
    await repeat(19, policy, createFailingOperation());
    expect(getStateChanges()).toEqual([]);
    setRandom(() => 0.5);
    await tryOnce(policy, createFailingOperation());
    expect(events('breaker')).toEqual([{ type: 'breaker', policy: 'p', state: 'open' }]);
    expect(jest.getTimerCount()).toBe(0);

    await advanceTime(1000);
    const operation = createFlakyOperation(0);
    const { error } = await startAndFlush(call(policy, operation));
    expect(error).toBeInstanceOf(CallRejectedError);
    expect(error).toMatchObject({ reason: 'circuit-open', retryAfter: 10_250 });
    expect(operation.callTimes).toEqual([]);
  });

  it('classifies its rejection as throttled, with retryAfter', async () => {
    setRandom(() => 0);
    const policy = createPolicyWithBreaker({ minCalls: 1 });
    await tryOnce(policy, createFailingOperation());
    const { error } = await startAndFlush(call(policy, createFlakyOperation(0)));
    for (const info of [classifyFailure(error), getGiveUpInfo(error)]) {
      expect(info).toMatchObject({ kind: 'throttled', retryAfter: 10_000 });
    }
  });

  it('opens when failureRate is reached, and never on a success', async () => {
    const policy = createPolicyWithBreaker({ minCalls: 4, failureRate: 0.75 });
    await repeat(3, policy, createFailingOperation());
    await repeat(2, policy, createFlakyOperation(0));
    await repeat(2, policy, createFailingOperation());
    expect(getStateChanges()).toEqual([]);
    await tryOnce(policy, createFailingOperation());
    expect(getStateChanges()).toEqual(['open']);
  });

  it.each([
    [9999, ['open']],
    [10_000, []],
  ])('with a previous failure %i ms ago, changes state to %j', async (ageMs, expected) => {
    const policy = createPolicyWithBreaker({ minCalls: 2 });
    await tryOnce(policy, createFailingOperation());
    await advanceTime(ageMs);
    await tryOnce(policy, createFailingOperation());
    expect(getStateChanges()).toEqual(expected);
  });

  it('drops only the successes that are older than the window', async () => {
    const policy = createPolicyWithBreaker({ minCalls: 1 });
    await repeat(10, policy, createFlakyOperation(0));
    await advanceTime(5000);
    await repeat(2, policy, createFlakyOperation(0));
    await advanceTime(5000);
    await tryOnce(policy, createFailingOperation());
    expect(getStateChanges()).toEqual([]);
    await tryOnce(policy, createFailingOperation());
    expect(getStateChanges()).toEqual(['open']);
  });

  it.each([
    ['a timeout', { attemptTimeout: 10 }, neverSettle, ['open']],
    ['the total timeout', { totalTimeout: 10 }, neverSettle, ['open']],
    ['an exhausted quota', {}, createFailingOperation(() => createFailure('quota')), ['open']],
    ['a 503 that is not retried', { neverRetryOn: 503 }, createFailingOperation(() => createHttpError(503)), ['open']],
    ['a 404', {}, createFailingOperation(() => createHttpError(404)), []],
    ['an abort', {}, createFailingOperation(() => createFailure('aborted')), []],
    ['an error that matches neverRetryOn', { neverRetryOn: Error }, createFailingOperation(), []],
  ])('after %s, changes state to %j', async (_description, options, operation, expected) => {
    await runTimersAndTrack(call(createPolicyWithBreaker({ minCalls: 1 }, options), operation));
    expect(getStateChanges()).toEqual(expected);
  });

  it('counts a 404 as a success and ignores an abort', async () => {
    for (const [kind, expected] of [
      ['permanent', []],
      ['aborted', ['open']],
    ]) {
      const policy = createPolicyWithBreaker({ minCalls: 1 });
      await repeat(2, policy, () => Promise.reject(createFailure(kind)));
      await tryOnce(policy, createFailingOperation());
      expect(getStateChanges()).toEqual(expected);
    }
  });

  it('ignores the rejections of another limiter', async () => {
    const policy = createPolicyWithBreaker({ minCalls: 1 }, { concurrency: { limit: 1, queue: 1, maxWait: 10 } });
    const results = createArray(3, () => trackPromise(call(policy, createSlowOperation(100))));
    await advanceTime(100);
    expect(results.map(getResultReason)).toEqual(['ok', 'queue-timeout', 'queue-full']);
    expect(getStateChanges()).toEqual([]);
  });

  it('rejects the calls in the concurrency queue when it opens', async () => {
    const policy = createPolicyWithBreaker({ minCalls: 2 }, { concurrency: 1 });
    const operation = createSlowOperation(100, createFailingOperation());
    const results = createArray(50, () => trackPromise(call(policy, operation)));
    await advanceTime(200);
    expect(operation.callTimes).toEqual([0, 100]);
    expect(results.slice(2).map(getResultReason)).toEqual(Array(48).fill('circuit-open'));
    await advanceTime(12_500);
    expect(await tryOnce(policy)).toBe('ok');
  });

  it('stops after two of five attempts, does not retry its rejection, and runs the fallback once', async () => {
    const fallback = jest.fn(() => 'fallback value');
    const operation = createFailingOperation();
    const result = await runTimersAndTrack(
      call(createPolicyWithBreaker({ minCalls: 2 }, { maxAttempts: 5, fallback }), operation),
    );
    expect(operation.callTimes).toEqual([0, 100]);
    expect(result).toMatchObject({ value: 'fallback value', at: 300 });
    expect(fallback.mock.calls).toMatchObject([[new Error('boom'), { reason: 'circuit-open' }]]);
  });

  it('stays open for openFor regardless of late results, rejections and system time changes', async () => {
    setRandom(() => 0);
    const policy = createPolicyWithBreaker({ minCalls: 1 });
    trackPromise(call(policy, createSlowOperation(1000)));
    trackPromise(call(policy, createSlowOperation(2000, createFailingOperation())));
    await tryOnce(policy, createFailingOperation());
    jest.setSystemTime(Date.now() + 3_600_000);
    await advanceTime(9999);
    expect(await tryOnce(policy)).toBe('circuit-open');
    jest.setSystemTime(Date.now() - 7_200_000);
    await advanceTime(1);
    expect(await tryOnce(policy)).toBe('ok');
  });
});

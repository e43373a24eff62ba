import { describe, expect, it, jest } from '@jest/globals';
import { AsyncLocalStorage } from 'node:async_hooks';
import v8 from 'node:v8';
import { runInOpenTransaction } from '../../../lib/core/context/open-transaction.js';
import { ENTRY_POINTS } from '../../support/entry-points.js';
import { createFailingOperation, createFailure, createFlakyOperation } from '../../support/failures.js';
import { advanceTime, runTimersAndTrack, trackPromise, useFakeTimers, useSeededJitter } from '../../support/time.js';
import {
  countAttempts,
  createConcurrentCaller,
  createPolicyWithBudget,
  getBudgetStats,
  getResultReason,
} from '../limiters/support.js';
import { createDependency, getDistinctReasons, getDuration, sendCalls } from './budget-support.js';

useFakeTimers();
useSeededJitter();

describe.each(ENTRY_POINTS)('the default budget, through %s', (_name, call) => {
  const startBatch = createConcurrentCaller(call);

  /** Sends calls to a dependency that is down, until the budget has paused. */
  async function startOutage(options = {}, signal?) {
    const policy = createPolicyWithBudget(options);
    const dependency = createDependency();
    const send = (durationMs) => sendCalls(() => call(policy, dependency.createOperation(), signal), durationMs, 100);
    await send(2000);
    expect(getBudgetStats(policy).tokens).toBeLessThan(1);
    return { policy, dependency, send };
  }

  it('retries about 1% of the calls of an outage, and ends the others with their own error', async () => {
    const { dependency, send } = await startOutage();
    dependency.retryTimes.length = 0;
    const results = await send(25_000);
    expect(dependency.retryTimes).toHaveLength(2);
    expect(getDistinctReasons(results.slice(0, 100))).toEqual(['budget']);
    expect(results[0].error.message).toBe('transient');
  });

  it('completes every call of an outage that is longer than the schedule and shorter than maxWait', async () => {
    const { policy, dependency, send } = await startOutage();
    const results = await send(5000);
    dependency.mode = 'up';
    await send(10_000);
    expect(getDistinctReasons(results)).toEqual(['ok']);
    expect(getBudgetStats(policy)).toEqual({ tokens: 10, queued: 0 });
  });

  it('never delays a first attempt', async () => {
    const { policy } = await startOutage();
    const operation = createFlakyOperation(0);
    const startedAt = performance.now();
    await call(policy, operation);
    expect(operation.callTimes).toEqual([startedAt]);
  });

  it.each([1, 3])('completes a batch in which each call fails %i times', async (failureCount) => {
    const { results } = startBatch(createPolicyWithBudget(), 200, () => createFlakyOperation(failureCount));
    await jest.runAllTimersAsync();
    expect(getDistinctReasons(results)).toEqual(['ok']);
  });

  it('gives a sequential caller all its attempts, also after a failed batch', async () => {
    const policy = createPolicyWithBudget();
    startBatch(policy, 50);
    await jest.runAllTimersAsync();
    const operation = createFailingOperation();
    for (let index = 0; index < 20; index++) await runTimersAndTrack(call(policy, operation));
    expect(operation.callTimes).toHaveLength(80);
  });

  it('removes an aborted call at once, and leaves no timer', async () => {
    const controller = new AbortController();
    const { policy, send } = await startOutage({}, controller.signal);
    const results = await send(500);
    expect(getBudgetStats(policy).queued).toBeGreaterThan(5);
    controller.abort('stop');
    await advanceTime(0);
    expect(results.map(({ error }) => error)).toEqual(Array(5).fill('stop'));
    expect([getBudgetStats(policy).queued, jest.getTimerCount()]).toEqual([0, 0]);
  });

  it('ends a deferred call at totalTimeout, with its own error', async () => {
    const [result] = await (await startOutage({ totalTimeout: 2000 })).send(2500);
    expect([getResultReason(result), result.error.message, getDuration(result)]).toEqual([
      'total-timeout',
      'transient',
      2000,
    ]);
  });

  it('runs a deferred retry in the async context of its call', async () => {
    const { policy, send, dependency } = await startOutage();
    const storage = new AsyncLocalStorage();
    const stores: unknown[] = [];
    const operation = createFlakyOperation(1);
    void storage.run('request', () => call(policy, () => (stores.push(storage.getStore()), operation())));
    await send(500);
    dependency.mode = 'up';
    await send(4000);
    expect(stores).toEqual(['request', 'request']);
  });

  it('defers no retry that an open circuit breaker would reject', async () => {
    const { results } = startBatch(createPolicyWithBudget({ circuitBreaker: true }), 100);
    await advanceTime(100);
    expect(getDistinctReasons(results)).toEqual(['circuit-open']);
  });

  it('limits nothing with budget: false', async () => {
    const { operations } = startBatch(createPolicyWithBudget({ budget: false }), 100);
    await advanceTime(700);
    expect(countAttempts(operations)).toBe(400);
  });
});

describe('a pause', () => {
  it.each([
    [10, 5],
    [100, 50],
  ])('starts when a burst of %i is used, after about %i retries or fewer', async (burst, maxRetryCount) => {
    const policy = createPolicyWithBudget({ budget: { burst } });
    const dependency = createDependency();
    await sendCalls(() => policy.execute(dependency.createOperation()), 4000);
    expect(dependency.retryTimes.length).toBeLessThanOrEqual(maxRetryCount);
    expect(dependency.retryTimes.length).toBeGreaterThan(maxRetryCount / 2);
  });

  it('does not cost calls when every second attempt fails', async () => {
    const policy = createPolicyWithBudget();
    const results = await sendCalls(() => policy.execute(createFlakyOperation(1)), 5000);
    await advanceTime(100);
    expect(results.map(getDuration)).toEqual(Array(100).fill(100));
  });

  it('ends through a probe if only retries can succeed', async () => {
    const policy = createPolicyWithBudget();
    await sendCalls(() => policy.execute(createFailingOperation()), 2000, 10);
    const results = await sendCalls(() => policy.execute(createFlakyOperation(1)), 13_000, 10);
    expect(getDistinctReasons(results.slice(0, 200))).toEqual(['ok']);
  });

  it('ends after 30 s without a new call', async () => {
    const policy = createPolicyWithBudget();
    await sendCalls(() => policy.execute(createFailingOperation()), 15_000, 200);
    await advanceTime(29_000);
    expect(getBudgetStats(policy).tokens).toBeLessThan(1);
    await advanceTime(1000);
    expect(getBudgetStats(policy).tokens).toBe(10);
    const result = await runTimersAndTrack(policy.execute(createFlakyOperation(3)));
    expect(result.state).toBe('resolved');
  });

  it('does not hold back a batch that shares its policy with a few successful calls', async () => {
    const policy = createPolicyWithBudget();
    const { results } = createConcurrentCaller(ENTRY_POINTS[0]![1])(policy, 300, () => createFlakyOperation(2));
    await sendCalls(() => policy.execute(createFlakyOperation(0)), 3000, 250);
    expect(getDistinctReasons(results)).toEqual(['ok']);
  });

  it('releases its backlog at no more than twice the rate of arrivals', async () => {
    const policy = createPolicyWithBudget();
    const dependency = createDependency();
    const send = (durationMs) => sendCalls(() => policy.execute(dependency.createOperation()), durationMs, 20);
    await send(20_000);
    dependency.mode = 'up';
    dependency.retryTimes.length = 0;
    await send(11_000);
    const retriesBySecond = Object.values(Object.groupBy(dependency.retryTimes, (time) => Math.floor(time / 1000)));
    expect(dependency.retryTimes.length).toBeGreaterThan(480);
    expect(Math.max(...retriesBySecond.map((times) => times!.length))).toBeLessThanOrEqual(100);
  });
});

describe('the duration of a deferred call', () => {
  async function measureCall(options, createError = () => createFailure('transient')) {
    const policy = createPolicyWithBudget({ ...options, budget: { burst: 0, ...options.budget } });
    const [result] = await sendCalls(() => policy.execute(createFailingOperation(createError)), 40_000, 90);
    return result;
  }

  it.each([
    ['maxWait after the first delay', { budget: { maxWait: '2s' } }, 100 + 2000],
    ['its schedule if maxWait is 0', { budget: { maxWait: 0 } }, 100 + 200 + 400],
    ['its schedule if that is longer than maxWait', { maxAttempts: 9 }, 25_500],
    ['the schedule of a custom backoff', { backoff: (attempt) => attempt * 5000 }, 5000 + 10_000 + 15_000],
  ])('is %s', async (_title, options, expectedMs) => {
    const result = await measureCall(options);
    expect([getResultReason(result), getDuration(result)]).toEqual(['budget', expectedMs]);
  });

  it('includes a Retry-After delay for each remaining attempt', async () => {
    expect(getDuration(await measureCall({}, () => createFailure('throttled', 8000)))).toBe(3 * 8000);
  });

  it('includes the duration of each remaining attempt', async () => {
    const policy = createPolicyWithBudget({ budget: { burst: 0, maxWait: 0 } });
    const dependency = Object.assign(createDependency(), { latencyMs: 2000 });
    const results = await sendCalls(() => policy.execute(dependency.createOperation()), 15_000);
    expect(getDuration(results[90])).toBe(3 * 2000 + 100 + 200 + 400);
  });

  it.each([
    ['ok', '1s'],
    ['budget', '7s'],
  ])('ends as %s if responses are slow by then and maxWait is %s', async (reason, maxWait) => {
    const policy = createPolicyWithBudget({ maxAttempts: 7, budget: { ratio: 0, maxWait } });
    const dependency = createDependency();
    const send = (durationMs) => sendCalls(() => policy.execute(dependency.createOperation()), durationMs);
    const results = await send(4000);
    dependency.mode = 'up';
    await send(50);
    dependency.latencyMs = 200;
    await send(8000);
    expect(results.slice(20).filter((result) => getResultReason(result) === reason).length).toBeGreaterThan(45);
  });

  it('is unlimited with maxAttempts: Infinity', async () => {
    expect((await measureCall({ maxAttempts: Infinity, maxDelay: 100 })).state).toBe('pending');
  });

  it('is only its schedule while over a third of the heap is in use', async () => {
    const statistics = v8.getHeapStatistics();
    using _spy = jest
      .spyOn(v8, 'getHeapStatistics')
      .mockReturnValue({ ...statistics, used_heap_size: statistics.heap_size_limit * 0.4 });
    expect(getDuration(await measureCall({}))).toBe(100 + 200 + 400);
  });
});

describe('a retry during a pause', () => {
  const createConflict = () =>
    Object.assign(new Error('could not serialize access'), { code: '40001', severity: 'ERROR' });
  const runInOuterAttempt = (startCall) => createPolicyWithBudget({ maxAttempts: 1 }).execute(startCall);
  const startAfterTransaction = (startCall) =>
    new Promise((resolve) => void runInOpenTransaction(async () => void setTimeout(() => resolve(startCall()), 1)));

  it.each([
    ['is not deferred inside an open transaction', runInOpenTransaction, undefined, 2],
    ['is not deferred after a lock conflict inside another attempt', runInOuterAttempt, createConflict, 2],
    ['is deferred after another failure inside another attempt', runInOuterAttempt, undefined, 1],
    ['is deferred after a lock conflict outside any attempt', (startCall) => startCall(), createConflict, 1],
    ['is deferred once its transaction has ended', startAfterTransaction, undefined, 1],
  ])('%s', async (_title, wrap: any, createError, expectedAttemptCount) => {
    const policy = createPolicyWithBudget();
    const send = (durationMs) => sendCalls(() => policy.execute(createFailingOperation()), durationMs);
    await send(2000);
    const operation = createFlakyOperation(1, createError);
    trackPromise(wrap(() => policy.execute(operation)));
    await send(500);
    expect(operation.callTimes).toHaveLength(expectedAttemptCount);
  });
});

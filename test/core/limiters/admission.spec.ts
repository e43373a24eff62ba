import { describe, expect, it } from '@jest/globals';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { Retryable } from '../../../lib/index.js';
import { ENTRY_POINTS } from '../../support/entry-points.js';
import { createFailingOperation, createFailure, createFlakyOperation } from '../../support/failures.js';
import { advanceTime, runTimersAndTrack, trackPromise, useFakeTimers } from '../../support/time.js';
import {
  startAndFlush,
  createPolicyWithBreaker,
  getResultReason,
  createPolicy,
  getStats,
  createSlowOperation,
  createArray,
} from './support.js';

useFakeTimers();

describe.each(ENTRY_POINTS)('calls in the concurrency queue, through %s', (_name, call) => {
  const createThrottledOperation = (retryAfter) =>
    createSlowOperation(100, () => Promise.reject(createFailure('throttled', retryAfter)));

  it('do not open the circuit breaker when a shared Retry-After delay restarts their admission', async () => {
    const policy = createPolicyWithBreaker({ minCalls: 3 }, { shareRetryAfter: true, concurrency: 1 });
    trackPromise(call(policy, createThrottledOperation(1000)));
    const results = createArray(3, () => trackPromise(call(policy, createFlakyOperation(0))));
    await advanceTime(1100);
    expect(results.map(getResultReason)).toEqual(['ok', 'ok', 'ok']);
  });
});

describe('a decorated method whose return type is detected on its first call', () => {
  function createServiceWithoutReturnType(policy) {
    class Service {
      @Retryable(policy)
      run(operation): any {
        return operation();
      }
    }
    return new Service();
  }

  it('is invoked only once for its first attempt', async () => {
    const operation = createFlakyOperation(1);
    await runTimersAndTrack(createServiceWithoutReturnType(createPolicy({ maxAttempts: 2 })).run(operation));
    expect(operation.callTimes).toEqual([0, 100]);
  });

  it('returns the first result although the circuit is open, and is rejected afterwards', async () => {
    const policy = createPolicyWithBreaker({ minCalls: 1 });
    await startAndFlush(policy.execute(createFailingOperation()));
    const service = createServiceWithoutReturnType(policy);
    expect(getResultReason(await startAndFlush(service.run(createFlakyOperation(0))))).toBe('ok');
    expect(getResultReason(await startAndFlush(service.run(createFlakyOperation(0))))).toBe('circuit-open');
    expect(getStats(policy).openCalls).toBe(0);
  });
});

it('reports a refusalRate of 0, never a negative one, while most calls succeed', async () => {
  const policy = createPolicy({ adaptiveThrottle: true });
  for (const failures of [0, 0, 0, 0, 0, 1]) await startAndFlush(policy.execute(createFlakyOperation(failures)));
  expect(getStats(policy).adaptiveThrottle).toEqual({ refusalRate: 0 });
});

it('does not run a probe that an event listener aborts on half-open, and admits the next call as the probe', async () => {
  const [policy, controller, probe] = [
    createPolicyWithBreaker({ minCalls: 1, openFor: 100 }),
    new AbortController(),
    createFlakyOperation(0),
  ];
  await startAndFlush(policy.execute(createFailingOperation()));
  await advanceTime(125);
  const abort = () => controller.abort();
  subscribe('nestjs-safe-retry', abort);
  const result = await startAndFlush(policy.execute(probe, { signal: controller.signal }));
  unsubscribe('nestjs-safe-retry', abort);
  expect([getResultReason(result), probe.callTimes]).toEqual(['aborted', []]);
  expect(getResultReason(await startAndFlush(policy.execute(createFlakyOperation(0))))).toBe('ok');
});

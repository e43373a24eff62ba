import { describe, expect, it, jest } from '@jest/globals';
import { NotFoundException } from '@nestjs/common';
import { runInNewContext } from 'node:vm';
import { getGiveUpInfo, RetryPolicy, RetryResultError } from '../../../lib/index.js';
import { ENTRY_POINTS } from '../../support/entry-points.js';
import {
  createFailingOperation,
  createFailure,
  createFlakyOperation,
  createHttpError,
} from '../../support/failures.js';
import { createPolicyWithoutJitter, getStats } from '../limiters/support.js';
import { advanceTime, runTimersAndTrack, trackPromise, useFakeTimers } from '../../support/time.js';

useFakeTimers();

describe.each(ENTRY_POINTS)('through %s', (_name, call) => {
  it('runs attempts at 0, 100 and 300 ms, and rejects with the last error at 300 ms', async () => {
    const operation = createFailingOperation((attempt) => new Error(`attempt ${attempt}`));
    const result = await runTimersAndTrack(call(createPolicyWithoutJitter({ maxAttempts: 3 }), operation));
    expect(operation.callTimes).toEqual([0, 100, 300]);
    expect(result).toMatchObject({ at: 300, error: new Error('attempt 3') });
    expect(getGiveUpInfo(result.error)).toEqual({ policy: 'p', kind: 'unknown', reason: 'max-attempts', attempts: 3 });
  });

  it('calls onRetry and onGiveUp when there is no event listener', async () => {
    const [onRetry, onGiveUp] = [jest.fn(), jest.fn()];
    await runTimersAndTrack(call(new RetryPolicy({ maxAttempts: 3, onRetry, onGiveUp }), createFailingOperation()));
    expect(onRetry).toHaveBeenCalledTimes(2);
    expect(onGiveUp).toHaveBeenCalledTimes(1);
  });

  it.each([{}, { attemptTimeout: 100 }])('removes a successful call from openCalls, with %j', async (options) => {
    const policy = new RetryPolicy(options);
    await runTimersAndTrack(call(policy, createFlakyOperation(0)));
    await runTimersAndTrack(call(policy, createFlakyOperation(1)));
    expect(getStats(policy).openCalls).toBe(0);
  });

  it('rejects without a delay when maxAttempts is 1', async () => {
    expect(
      await runTimersAndTrack(call(createPolicyWithoutJitter({ maxAttempts: 1 }), createFailingOperation())),
    ).toMatchObject({
      state: 'rejected',
      at: 0,
    });
  });

  it('resolves with the first successful result', async () => {
    expect(await runTimersAndTrack(call(createPolicyWithoutJitter(), createFlakyOperation(2)))).toMatchObject({
      value: 'ok',
      at: 300,
    });
  });

  it.each([
    ['transient', {}, 4, 'max-attempts'],
    ['throttled', {}, 4, 'max-attempts'],
    ['server', {}, 4, 'max-attempts'],
    ['ambiguous', {}, 1, 'not-idempotent'],
    ['ambiguous', { idempotent: true }, 4, 'max-attempts'],
    ['quota', { idempotent: true }, 1, 'not-retryable'],
    ['permanent', { idempotent: true }, 1, 'not-retryable'],
    ['aborted', { retryOn: () => true }, 1, 'aborted'],
  ])('for a %s failure with %j, makes %i attempts', async (kind, options, attempts, reason) => {
    const operation = createFailingOperation(() => createFailure(kind));
    const result = await runTimersAndTrack(call(createPolicyWithoutJitter(options), operation));
    expect(operation.callTimes).toHaveLength(attempts);
    expect(getGiveUpInfo(result.error)).toMatchObject({ kind, reason, attempts });
    expect(jest.getTimerCount()).toBe(0);
  });

  it.each([
    [500, 'get', 4, 'server'],
    [500, 'post', 1, 'ambiguous'],
    [503, 'patch', 1, 'ambiguous'],
    [504, 'put', 4, 'ambiguous'],
    [504, 'post', 1, 'ambiguous'],
    [429, 'post', 4, 'throttled'],
  ])('for status %i on %s, makes %i attempts', async (status, method, attempts, kind) => {
    const result = await runTimersAndTrack(
      call(
        createPolicyWithoutJitter(),
        createFailingOperation(() => createHttpError(status, method)),
      ),
    );
    expect(getGiveUpInfo(result.error)).toMatchObject({ kind, attempts });
  });

  it('rethrows any thrown value unchanged', async () => {
    const cyclic: any = new Error('cyclic');
    cyclic.cause = cyclic;
    const crossRealmError = runInNewContext('new Error("another realm")');
    for (const thrown of ['text', undefined, null, 0, Object.freeze(new Error('frozen')), cyclic, crossRealmError]) {
      const keys = Reflect.ownKeys(Object(thrown));
      const operation = createFailingOperation(() => thrown);
      const result = await runTimersAndTrack(call(createPolicyWithoutJitter(), operation));
      expect(result.state).toBe('rejected');
      expect(result.error).toBe(thrown);
      expect(operation.callTimes).toHaveLength(4);
      expect(Reflect.ownKeys(Object(thrown))).toEqual(keys);
    }
  });

  it('rethrows a NotFoundException immediately, so that exception filters match it', async () => {
    const notFound = new NotFoundException();
    const result = await runTimersAndTrack(
      call(
        createPolicyWithoutJitter(),
        createFailingOperation(() => notFound),
      ),
    );
    expect(result.error).toBe(notFound);
    expect(result.at).toBe(0);
  });

  it('keeps a separate attempt count and delay for each of 50 concurrent calls, with frozen options', async () => {
    const shared = new Error('shared error');
    const policy = new RetryPolicy(Object.freeze({ maxAttempts: 3, initialDelay: 100, jitter: 'none', budget: false }));
    const operations = Array.from({ length: 50 }, () => createFailingOperation(() => shared));
    await runTimersAndTrack(Promise.allSettled(operations.map((operation) => call(policy, operation))));
    for (const { callTimes } of operations) expect(callTimes).toEqual([0, 100, 300]);
  });

  it('retries until retryOnResult returns false', async () => {
    let count = 0;
    const result = await runTimersAndTrack(
      call(createPolicyWithoutJitter({ retryOnResult: (value) => value < 3 }), () => ++count),
    );
    expect(result).toMatchObject({ value: 3, at: 300 });
  });

  it('throws RetryResultError with the last result, without affecting the budget or the circuit breaker', async () => {
    const limiterOptions = { budget: { burst: 0, strict: true }, circuitBreaker: { minCalls: 1 } };
    let count = 0;
    const { error } = await runTimersAndTrack(
      call(createPolicyWithoutJitter({ ...limiterOptions, retryOnResult: () => true }), () => ++count),
    );
    expect(error).toBeInstanceOf(RetryResultError);
    expect(error.lastResult).toBe(4);
  });

  it('throws the previous error without GiveUpInfo when a retry fails with 25P02 (aborted transaction)', async () => {
    const createPgError = (code) => Object.assign(new Error(code), { code, severity: 'ERROR', routine: 'exec' });
    const errors = [createPgError('40001'), createPgError('25P02')];
    const fallback = jest.fn();
    const result = await runTimersAndTrack(
      call(
        createPolicyWithoutJitter({ fallback }),
        createFailingOperation((attempt) => errors[attempt - 1]),
      ),
    );
    expect(result.error).toBe(errors[0]);
    expect(getGiveUpInfo(result.error)).toBeUndefined();
    expect(fallback).not.toHaveBeenCalled();
  });
});

describe('execute', () => {
  it('supports an operation that returns a value, throws synchronously or returns a thenable', async () => {
    let calls = 0;
    const operation = (): any => {
      if (++calls === 1) throw new Error('synchronous');
      return calls === 2 ? { then: (_resolve, reject) => reject(new Error('from a thenable')) } : 'plain';
    };
    expect(await runTimersAndTrack(createPolicyWithoutJitter().execute(operation))).toMatchObject({
      value: 'plain',
      at: 300,
    });
  });

  it('rejects a promise passed as the operation', async () => {
    await expect(createPolicyWithoutJitter().execute(Promise.resolve() as any)).rejects.toThrow(
      'execute needs a function',
    );
  });

  it('numbers attempts from 1, with one idempotency key per call', async () => {
    const attempts: any[] = [];
    const operation = (attempt) => (attempts.push(attempt) % 3 ? Promise.reject(new Error('boom')) : 'ok');
    await runTimersAndTrack(createPolicyWithoutJitter().execute(operation));
    await runTimersAndTrack(createPolicyWithoutJitter().execute(operation));
    expect(attempts.map(({ number }) => number)).toEqual([1, 2, 3, 1, 2, 3]);
    const keys = attempts.reverse().map(({ idempotencyKey }) => idempotencyKey);
    expect(new Set(keys.slice(0, 3)).size).toBe(1);
    expect(new Set(keys).size).toBe(2);
  });

  it('keeps a referenced timer during backoff, so that the process does not exit', async () => {
    jest.useRealTimers();
    const countTimers = () => process.getActiveResourcesInfo().filter((type) => type === 'Timeout').length;
    const controller = new AbortController();
    const before = countTimers();
    const retryScheduled = new Promise((onRetry) =>
      trackPromise(
        createPolicyWithoutJitter({ onRetry }).execute(createFailingOperation(), { signal: controller.signal }),
      ),
    );
    await retryScheduled;
    expect(countTimers()).toBe(before + 1);
    controller.abort();
    expect(countTimers()).toBe(before);
  });

  it('starts no attempt after the call has rejected', async () => {
    const operation = createFailingOperation(() => createFailure('permanent'));
    trackPromise(createPolicyWithoutJitter().execute(operation));
    await advanceTime(3_600_000);
    expect(operation.callTimes).toEqual([0]);
  });
});

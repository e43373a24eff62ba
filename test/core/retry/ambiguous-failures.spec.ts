import { beforeEach, describe, expect, it } from '@jest/globals';
import { classifyFailure, getGiveUpInfo, RetryPolicy } from '../../../lib/index.js';
import { ENTRY_POINTS } from '../../support/entry-points.js';
import {
  createFailingOperation,
  createFailure,
  createFlakyOperation,
  createHttpError,
  neverSettle,
} from '../../support/failures.js';
import { runTimersAndTrack, useFakeTimers } from '../../support/time.js';

useFakeTimers();

const createAmbiguousThenTransientOperation = () =>
  createFailingOperation((attempt) => createFailure(attempt === 1 ? 'ambiguous' : 'transient'));

describe('an ambiguous failure followed by transient failures', () => {
  let inner, outer;
  beforeEach(() => {
    [inner, outer] = [new RetryPolicy({ idempotent: true }), new RetryPolicy({ retryNested: true })];
  });

  it('is ambiguous if idempotencyKey was read, so that an outer policy does not retry with a new key', async () => {
    const [operation, keys] = [createAmbiguousThenTransientOperation(), new Set()];
    const { error } = await runTimersAndTrack(
      outer.execute(() => inner.execute((attempt) => (keys.add(attempt.idempotencyKey), operation()))),
    );
    expect(keys.size).toBe(1);
    expect(getGiveUpInfo(error)).toMatchObject({ kind: 'ambiguous', reason: 'not-idempotent' });
  });

  it('lets an outer policy retry if the operation is idempotent without a key', async () => {
    const operation = createAmbiguousThenTransientOperation();
    await runTimersAndTrack(outer.execute(() => inner.execute(operation)));
    expect(operation.callTimes).toHaveLength(16);
  });
});

describe.each(ENTRY_POINTS)('through %s', (_name, call) => {
  it('does not mark signal.reason as ambiguous when the call is aborted during backoff', async () => {
    const controller = new AbortController();
    const policy = new RetryPolicy({ onRetry: () => controller.abort(createFailure('transient')) });
    const { error } = await runTimersAndTrack(call(policy, createFailingOperation(), controller.signal));
    expect(classifyFailure(error).kind).toBe('transient');
  });

  it('does not retry an inner call that its own signal aborted during an attempt', async () => {
    let attemptCount = 0;
    const callWithTimeoutSignal = () => {
      const controller = new AbortController();
      setTimeout(() => controller.abort(new Error('too slow')), 100);
      return call(new RetryPolicy(), () => (attemptCount++, neverSettle()), controller.signal);
    };
    const { error } = await runTimersAndTrack(call(new RetryPolicy(), callWithTimeoutSignal));
    expect([attemptCount, error.message]).toEqual([1, 'too slow']);
  });

  describe('a failure with x-should-retry: false', () => {
    const createNoRetryError = (status, method = 'get') =>
      createHttpError(status, method, { 'x-should-retry': 'false' });

    it('is not retried, but opens the circuit breaker and runs the fallback', async () => {
      const policy = new RetryPolicy({ circuitBreaker: { minCalls: 2 }, fallback: (_error, { reason }) => reason });
      const operation = createFailingOperation(() => createNoRetryError(503));
      const reasons: unknown[] = [];
      for (let count = 0; count < 3; count++) reasons.push(await call(policy, operation));
      expect(reasons).toEqual(['not-retryable', 'not-retryable', 'circuit-open']);
    });

    it.each([
      [503, 'get', 2],
      [503, 'post', 1],
      [400, 'get', 1],
    ])('with retryNested, status %i on %s makes %i attempts', async (status, method, attemptCount) => {
      const operation = createFlakyOperation(1, () => createNoRetryError(status, method));
      await runTimersAndTrack(call(new RetryPolicy({ retryNested: true }), operation));
      expect(operation.callTimes).toHaveLength(attemptCount);
    });
  });

  it('does not retry a POST after a 503 with x-ratelimit-remaining: 0', async () => {
    const operation = createFlakyOperation(1, () =>
      createHttpError(503, 'post', { 'x-ratelimit-remaining': '0', 'x-ratelimit-reset': '1' }),
    );
    const { error } = await runTimersAndTrack(call(new RetryPolicy(), operation));
    expect(getGiveUpInfo(error)?.reason).toBe('not-idempotent');
  });
});

it('distinguishes a truncated body, as axios 1.7 reports it, from one that exceeds maxContentLength', () => {
  const getKindForSize = (size) =>
    classifyFailure({ code: 'ERR_BAD_RESPONSE', message: `maxContentLength size of ${size} exceeded` }).kind;
  expect([getKindForSize(-1), getKindForSize(2000)]).toEqual(['ambiguous', 'permanent']);
});

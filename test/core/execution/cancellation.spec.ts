import { describe, expect, it, jest } from '@jest/globals';
import { getEventListeners } from 'node:events';
import { getGiveUpInfo, RetryPolicy, RetryTimeoutError } from '../../../lib/index.js';
import { ENTRY_POINTS } from '../../support/entry-points.js';
import { createFailingOperation, createFlakyOperation, neverSettle } from '../../support/failures.js';
import { createPolicyWithoutJitter } from '../limiters/support.js';
import { advanceTime, runTimersAndTrack, sleep, trackPromise, useFakeTimers } from '../../support/time.js';
import { forceGarbageCollection } from '../../support/collect-garbage.js';

useFakeTimers();

const reason = new Error('aborted by the caller');

describe.each(ENTRY_POINTS)('through %s', (_name, call) => {
  it('rejects immediately with signal.reason when aborted during backoff', async () => {
    const controller = new AbortController();
    const operation = createFailingOperation();
    const result = trackPromise(
      call(createPolicyWithoutJitter({ initialDelay: '30s', totalTimeout: '1h' }), operation, controller.signal),
    );
    await advanceTime(50);
    controller.abort(reason);
    await advanceTime(0);
    expect(result).toMatchObject({ error: reason, at: 50 });
    expect(getGiveUpInfo(reason)).toMatchObject({ kind: 'aborted', reason: 'aborted', attempts: 1 });
    expect(jest.getTimerCount()).toBe(0);
    expect(operation.callTimes).toEqual([0]);
  });

  it('starts no attempt when the signal is already aborted', async () => {
    const operation = createFlakyOperation(0);
    expect(
      (await runTimersAndTrack(call(createPolicyWithoutJitter(), operation, AbortSignal.abort(reason)))).error,
    ).toBe(reason);
    expect(operation.callTimes).toEqual([]);
  });

  it.each(['onRetry', 'beforeRetry', 'retryOn', 'backoff'])(
    'stops retrying when %s aborts the signal',
    async (hook) => {
      const controller = new AbortController();
      const operation = createFailingOperation();
      const onGiveUp = jest.fn();
      const policy = createPolicyWithoutJitter({ onGiveUp, [hook]: () => (controller.abort(reason), 1) });
      expect((await runTimersAndTrack(call(policy, operation, controller.signal))).error).toBe(reason);
      expect(operation.callTimes).toEqual([0]);
      expect(onGiveUp).toHaveBeenCalledTimes(1);
    },
  );

  it("does not retry a TimeoutError from the caller's signal, or count it as a dependency failure", async () => {
    const policy = createPolicyWithoutJitter({
      retryOn: () => true,
      idempotent: true,
      circuitBreaker: { minCalls: 1 },
      fallback: () => 0,
    });
    const controller = new AbortController();
    const timeout = new DOMException('timed out', 'TimeoutError');
    const operation = jest.fn(neverSettle);
    setTimeout(() => controller.abort(timeout), 50);
    const result = await runTimersAndTrack(call(policy, operation, controller.signal));
    expect(result.error).toBe(timeout);
    expect(operation).toHaveBeenCalledTimes(1);
    expect((await runTimersAndTrack(call(policy, createFlakyOperation(0)))).value).toBe('ok');
  });

  it('does not retry a timed-out attempt unless the operation is idempotent', async () => {
    const operation = jest.fn(neverSettle);
    const result = await runTimersAndTrack(call(createPolicyWithoutJitter({ attemptTimeout: 200 }), operation));
    expect(result.error).toBeInstanceOf(RetryTimeoutError);
    expect(result).toMatchObject({ at: 200, error: { limit: 'attemptTimeout', statusCode: 504 } });
    expect(result.error).not.toHaveProperty('cause');
    expect(getGiveUpInfo(result.error)).toMatchObject({ kind: 'ambiguous', reason: 'not-idempotent', attempts: 1 });
  });

  it('limits an attempt to the smaller of attemptTimeout and the remaining totalTimeout', async () => {
    const startTimes: number[] = [];
    const policy = createPolicyWithoutJitter({ attemptTimeout: 200, totalTimeout: 800, idempotent: true });
    const result = await runTimersAndTrack(call(policy, () => (startTimes.push(performance.now()), neverSettle())));
    expect(startTimes).toEqual([0, 300, 700]);
    expect(result).toMatchObject({ at: 800, error: { limit: 'totalTimeout' } });
    expect(getGiveUpInfo(result.error)).toMatchObject({ kind: 'ambiguous', reason: 'total-timeout', attempts: 3 });
  });

  it("throws the attempt's error when the next delay would exceed totalTimeout", async () => {
    const result = await runTimersAndTrack(
      call(createPolicyWithoutJitter({ totalTimeout: 300 }), createFailingOperation()),
    );
    expect(result).toMatchObject({ at: 100, error: new Error('boom') });
    expect(getGiveUpInfo(result.error)?.reason).toBe('total-timeout');
  });

  it('reports total-timeout as the reason, even if the operation is not idempotent', async () => {
    const { error } = await runTimersAndTrack(call(createPolicyWithoutJitter({ totalTimeout: 200 }), neverSettle));
    expect(getGiveUpInfo(error)?.reason).toBe('total-timeout');
  });

  it("sets the previous attempt's error as the cause of a timeout error", async () => {
    const attemptError = new Error('real');
    const operation = jest.fn(neverSettle).mockRejectedValueOnce(attemptError);
    expect(
      (await runTimersAndTrack(call(createPolicyWithoutJitter({ totalTimeout: '1s' }), operation))).error.cause,
    ).toBe(attemptError);
  });

  it.each(['resolves', 'rejects'])(
    'ignores a timed-out attempt that %s during the next attempt',
    async (settlement) => {
      const settleLate = () =>
        sleep(350).then(() => (settlement === 'resolves' ? 'late' : Promise.reject(new Error('late'))));
      const operation = jest.fn(() => sleep(100).then(() => 'second')).mockImplementationOnce(settleLate);
      const result = await runTimersAndTrack(
        call(createPolicyWithoutJitter({ attemptTimeout: 200, idempotent: true }), operation),
      );
      expect(result).toMatchObject({ value: 'second', at: 400 });
      expect(operation).toHaveBeenCalledTimes(2);
    },
  );

  it('ignores a timed-out attempt that resolves during backoff', async () => {
    const operations = [() => sleep(150).then(() => 'late'), () => 'fresh'];
    const result = await runTimersAndTrack(
      call(createPolicyWithoutJitter({ attemptTimeout: 100, idempotent: true }), () => operations.shift()!()),
    );
    expect(result).toMatchObject({ value: 'fresh', at: 200 });
  });

  it.each([
    ['resolves', () => 'done'],
    ['rejects', createFailingOperation()],
  ])('calls onGiveUp once when beforeRetry %s after an abort', async (_settlement, finish) => {
    const [controller, operation, onGiveUp] = [new AbortController(), createFailingOperation(), jest.fn()];
    trackPromise(
      call(
        createPolicyWithoutJitter({ beforeRetry: () => sleep(100).then<unknown>(finish), onGiveUp }),
        operation,
        controller.signal,
      ),
    );
    await advanceTime(150);
    controller.abort(reason);
    await advanceTime(1000);
    expect(operation.callTimes).toEqual([0]);
    expect(onGiveUp.mock.calls).toMatchObject([[{ reason: 'aborted' }]]);
  });

  it('clears all timers after a success', async () => {
    await call(createPolicyWithoutJitter({ attemptTimeout: '1s', totalTimeout: '5s' }), createFlakyOperation(0));
    expect(jest.getTimerCount()).toBe(0);
  });

  it('aborts every call that shares a signal, also after one of them has settled', async () => {
    const controller = new AbortController();
    const results = [neverSettle, createFlakyOperation(0), neverSettle].map((operation) =>
      trackPromise(call(createPolicyWithoutJitter(), operation, controller.signal)),
    );
    await advanceTime(0);
    controller.abort(reason);
    await advanceTime(0);
    expect(results).toMatchObject([{ error: reason }, { value: 'ok' }, { error: reason }]);
  });

  it('adds one abort listener for 200 calls that share a signal, and removes it', async () => {
    const { signal } = new AbortController();
    const policy = createPolicyWithoutJitter({ budget: false });
    const calls = Promise.all(Array.from({ length: 200 }, () => call(policy, createFlakyOperation(1), signal)));
    expect(getEventListeners(signal, 'abort')).toHaveLength(1);
    expect((await runTimersAndTrack(calls)).state).toBe('resolved');
    expect(getEventListeners(signal, 'abort')).toHaveLength(0);
  });
});

describe.each(ENTRY_POINTS.filter(([name]) => name !== 'backoffRetry'))('attempt.signal through %s', (_name, call) => {
  it('is new for each attempt, aborts on attemptTimeout, and does not time out after a success', async () => {
    const callerController = new AbortController();
    const signals: AbortSignal[] = [];
    const operation = ({ signal }) => (signals.push(signal) === 1 ? neverSettle() : 'ok');
    await runTimersAndTrack(
      call(
        createPolicyWithoutJitter({ attemptTimeout: 200, totalTimeout: '1s', idempotent: true }),
        operation,
        callerController.signal,
      ),
    );
    expect(signals.map(({ aborted }) => aborted)).toEqual([true, false]);
    expect(signals[0]!.reason).toBeInstanceOf(RetryTimeoutError);
  });

  it('is not aborted when the caller aborts after the attempt has failed', async () => {
    const callerController = new AbortController();
    let failedAttempt;
    trackPromise(
      call(
        createPolicyWithoutJitter(),
        (attempt) => ((failedAttempt = attempt), createFailingOperation()()),
        callerController.signal,
      ),
    );
    await advanceTime(50);
    callerController.abort(reason);
    expect(failedAttempt.signal.aborted).toBe(false);
  });

  it("has the caller's abort reason, even if it is first read after the abort", async () => {
    const callerController = new AbortController();
    let runningAttempt;
    trackPromise(
      call(
        createPolicyWithoutJitter(),
        (attempt) => ((runningAttempt = attempt), neverSettle()),
        callerController.signal,
      ),
    );
    callerController.abort(reason);
    expect(runningAttempt.signal.reason).toBe(reason);
  });
});

describe('garbage collection', () => {
  it('releases the attempts of 20,000 calls that share a long-lived signal', async () => {
    jest.useRealTimers();
    const { signal } = new AbortController();
    const policy = createPolicyWithoutJitter({ attemptTimeout: '1m' });
    const attempts: WeakRef<object>[] = [];
    for (let count = 0; count < 20_000; count++)
      await policy.execute((attempt) => attempts.push(new WeakRef(attempt)), { signal });
    await sleep(0);
    forceGarbageCollection();
    expect(attempts.filter((attempt) => attempt.deref()).length).toBeLessThan(10);
    expect(getEventListeners(signal, 'abort')).toHaveLength(0);
  });

  it('does not prevent attemptTimeout from firing', async () => {
    jest.useRealTimers();
    const result = createPolicyWithoutJitter({ attemptTimeout: 5 }).execute(neverSettle);
    forceGarbageCollection();
    await expect(result).rejects.toBeInstanceOf(RetryTimeoutError);
  });
});

it('rejects with a descriptive error when execute receives an AbortController or a bare signal', async () => {
  const call = new RetryPolicy().execute(() => 'ran', { signal: new AbortController() as any });
  await expect(call).rejects.toThrow('execute: signal is an AbortController. Pass its signal.');
  await expect(new RetryPolicy().execute(() => 'ran', AbortSignal.abort() as any)).rejects.toThrow('Pass { signal }.');
});

it('treats signal: null as no signal', async () => {
  expect(await new RetryPolicy().execute(() => 'ran', { signal: null as any })).toBe('ran');
});

it.each([
  ['an event target', new EventTarget()],
  ['a request', { aborted: false }],
  ['the options of fetch', { signal: AbortSignal.abort() }],
])('rejects with a descriptive error when the signal option is %s', async (_description, signal: any) => {
  await expect(new RetryPolicy().execute(() => 'ran', { signal })).rejects.toThrow('Pass an AbortSignal there');
});

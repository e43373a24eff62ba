import { describe, expect, it, jest } from '@jest/globals';
import { createFirstAttempt, runPromise } from '../../../lib/core/execution/execute.js';
import { getGiveUpInfo, Retryable } from '../../../lib/index.js';
import { createFailingOperation, createFailure, createFlakyOperation, neverSettle } from '../../support/failures.js';
import { getResolvedPolicy } from '../../support/internals.js';
import { startApplicationWithPolicy } from '../../support/policies.js';
import { advanceTime, runTimersAndTrack, sleep, trackPromise, useFakeTimers } from '../../support/time.js';
import {
  createPolicyWithoutJitter as createPolicy,
  createSlowOperation,
  getResultReason,
  getStats,
  startAndFlush,
} from '../limiters/support.js';

useFakeTimers();

const failAfter = (delayMs, error) => sleep(delayMs).then(() => Promise.reject(error));

describe('a call with several running attempts', () => {
  const HEDGED = { idempotent: true, hedging: { delay: 100, maxHedges: 2 }, initialDelay: 1000 };

  it('waits for each of them before it retries', async () => {
    const startTimes: number[] = [];
    const operation = ({ number }) => {
      startTimes.push(performance.now());
      return number === 4 ? 'ok' : failAfter([250, 300, 400][number - 1], createFailure('transient'));
    };
    await runTimersAndTrack(createPolicy({ ...HEDGED, multiplier: 1 }).execute(operation));
    expect(startTimes).toEqual([0, 100, 200, 1600]);
  });

  it('aborts the remaining one after another has failed', async () => {
    const [controller, signals] = [new AbortController(), [] as AbortSignal[]];
    const operation = ({ signal }) => (signals.push(signal) === 1 ? failAfter(150, new Error('boom')) : neverSettle());
    trackPromise(createPolicy(HEDGED).execute(operation, { signal: controller.signal }));
    await advanceTime(160);
    controller.abort();
    expect(signals.map(({ aborted }) => aborted)).toEqual([false, true]);
  });

  it('starts no hedge, and keeps no timer, after its result', async () => {
    const operation = createSlowOperation(50);
    trackPromise(createPolicy(HEDGED).execute(operation));
    await advanceTime(50);
    expect(jest.getTimerCount()).toBe(0);
  });

  it('starts no hedge during the delay after a failure', async () => {
    const operation = createFlakyOperation(1);
    await runTimersAndTrack(createPolicy(HEDGED).execute(operation));
    expect(operation.callTimes).toEqual([0, 1000]);
  });

  it('checks again for a hedge token after twice its running time', async () => {
    const policy = createPolicy({ ...HEDGED, hedging: { delay: 100, maxExtraLoad: 1 } });
    const operation = createSlowOperation(1000);
    for (let index = 0; index < 3; index++) trackPromise(policy.execute(neverSettle));
    trackPromise(policy.execute(operation));
    await advanceTime(150);
    await policy.execute(() => 'earns a token');
    await advanceTime(500);
    expect(operation.callTimes).toEqual([0, 201]);
  });

  it('counts no win if the first attempt succeeds before its hedge', async () => {
    const policy = createPolicy(HEDGED);
    await runTimersAndTrack(policy.execute(createSlowOperation(150)));
    expect(getStats(policy).hedging).toEqual({ hedges: 1, wins: 0 });
  });

  it('continues its first attempt if a limiter rejects the hedge', async () => {
    const operation = createSlowOperation(500);
    const policy = createPolicy({ ...HEDGED, concurrency: { limit: 1, queue: 0 } });
    const result = await runTimersAndTrack(policy.execute(operation));
    expect([result.value, operation.callTimes]).toEqual(['ok', [0]]);
  });
});

describe('a method that has read an iterator argument', () => {
  class Uploader {
    attemptCount = 0;

    @Retryable(createPolicy())
    async upload(read: () => unknown, ..._inputs: Iterator<number>[]) {
      this.attemptCount++;
      read();
      throw createFailure('transient');
    }
  }

  it.each([
    ['by itself', (upload) => upload()],
    ['by an enclosing call', (upload) => createPolicy().execute(upload)],
  ])('is not retried %s', async (_description, call) => {
    const [uploader, unread, rows] = [new Uploader(), [1].values(), [1, 2, 3].values()];
    const result = await runTimersAndTrack(call(() => uploader.upload(() => rows.next(), unread, rows)));
    expect([getResultReason(result), uploader.attemptCount]).toEqual(['not-replayable', 1]);
  });
});

describe('a cancelled write', () => {
  const runInCancelledWrite = (step) =>
    runTimersAndTrack(createPolicy({ attemptTimeout: 100 }).execute(() => createPolicy().execute(step)));

  it('gives one attempt to a call that is two levels inside one of its remaining steps', async () => {
    const operation = createFailingOperation();
    await runInCancelledWrite(() =>
      sleep(200).then(() => createPolicy().execute(() => createPolicy().execute(operation))),
    );
    expect(operation.callTimes).toEqual([200]);
  });

  it('keeps a remaining step in its concurrency queue', async () => {
    const [policy, operation] = [createPolicy({ concurrency: 1 }), createFlakyOperation(0)];
    trackPromise(policy.execute(() => sleep(500)));
    await runInCancelledWrite(() => policy.execute(operation));
    expect(operation.callTimes).toEqual([500]);
  });
});

describe('the state of a partition', () => {
  it('counts a permanent failure as a response from a healthy dependency', async () => {
    const policy = createPolicy({ maxAttempts: 1 });
    for (const kind of ['transient', 'permanent'])
      await startAndFlush(policy.execute(() => Promise.reject(createFailure(kind))));
    expect(getStats(policy)).toMatchObject({ failuresInARow: 0, budget: { tokens: 10 } });
  });

  it('counts a poll after a rejected result as a first attempt', async () => {
    const policy = createPolicy({ maxAttempts: 2, retryOnResult: () => true });
    await runTimersAndTrack(
      policy.execute(({ number }) => (number === 1 ? 'pending' : Promise.reject(createFailure('transient')))),
    );
    expect(getStats(policy).budget!.tokens).toBe(9);
  });
});

it('reports an aborted call with the kind and the reason "aborted"', async () => {
  const [controller, reason] = [new AbortController(), new Error('cancelled')];
  trackPromise(createPolicy().execute(neverSettle, { signal: controller.signal }));
  controller.abort(reason);
  expect(getGiveUpInfo(reason)).toMatchObject({ kind: 'aborted', reason: 'aborted' });
});

it('does not abort the signal of an attempt for which retryOnResult throws', async () => {
  const policy = createPolicy({ concurrency: 1, retryOnResult: () => JSON.parse('{') });
  let attemptSignal;
  await runTimersAndTrack(policy.execute(({ signal }) => (attemptSignal = signal)));
  expect([attemptSignal.aborted, getStats(policy).concurrency!.running]).toEqual([false, 0]);
});

it('does not use a rejected result as the cause of an enclosing timeout', async () => {
  const poll = () => createPolicy({ retryOnResult: () => true }).execute(() => 'pending');
  const { error } = await runTimersAndTrack(createPolicy({ totalTimeout: 150 }).execute(poll));
  expect([error.name, error.cause]).toEqual(['RetryTimeoutError', undefined]);
});

it('does not run beforeRetry if a directive has paused the policy during the delay', async () => {
  const beforeRetry = jest.fn();
  const { policy, control } = await startApplicationWithPolicy({ beforeRetry });
  const result = await startAndFlush(policy.execute(createFailingOperation()));
  control.apply({ pause: 60_000 });
  await advanceTime(1000);
  expect([getResultReason(result), beforeRetry.mock.calls]).toEqual(['paused', []]);
});

it('closes the scope of a first attempt that had started, if the call is already aborted', async () => {
  const attempt = createFirstAttempt(undefined, true, false);
  const request = { operation: neverSettle, signal: AbortSignal.abort() };
  const result = await startAndFlush(runPromise(getResolvedPolicy(createPolicy()), request, undefined, attempt));
  expect([result.state, attempt.scope!.isOpen]).toEqual(['rejected', false]);
});

it('fails as not-retryable if its cost can never fit the rate limit', async () => {
  const result = await startAndFlush(createPolicy({ rateLimit: 5 }).execute(neverSettle, { cost: 6 }));
  expect(getGiveUpInfo(result.error)).toMatchObject({ kind: 'permanent', reason: 'not-retryable' });
});

describe('an enclosing attempt', () => {
  it('keeps no reference to an inner call that has settled', async () => {
    const countMembers = async ({ scope }: any) => {
      await createPolicy().execute(() => 'ok');
      return scope.details.members.size;
    };
    expect(await createPolicy({ attemptTimeout: 100 }).execute(countMembers)).toBe(0);
  });

  it('does not count the rejection of a call two levels inside it as a failure of its dependency', async () => {
    const [outer, inner] = [createPolicy(), createPolicy({ concurrency: { limit: 1, queue: 0 } })];
    trackPromise(inner.execute(neverSettle));
    const result = await startAndFlush(outer.execute(() => createPolicy().execute(() => inner.execute(neverSettle))));
    expect([result.state, getStats(outer).failuresInARow]).toEqual(['rejected', 0]);
  });

  it('remembers an exhausted inner call after a later one has failed without a retry', async () => {
    const operation = async () => {
      for (const kind of ['transient', 'permanent'])
        await Promise.allSettled([createPolicy().execute(() => Promise.reject(createFailure(kind)))]);
      throw new Error('wrapped');
    };
    expect(getResultReason(await runTimersAndTrack(createPolicy().execute(operation)))).toBe('nested');
  });

  it.each([
    ['an ambiguous failure of an inner call', () => Promise.reject(createFailure('ambiguous'))],
    [
      'an aborted inner attempt',
      (controller) =>
        sleep(10)
          .then(() => controller.abort())
          .then(neverSettle),
    ],
  ])('is not retried after %s, which is its evidence', async (evidence, write) => {
    const [controller, onGiveUp] = [new AbortController(), jest.fn()];
    const operation = () =>
      createPolicy()
        .execute(() => write(controller), { signal: controller.signal })
        .catch(() => Promise.reject(new Error('wrapped')));
    await runTimersAndTrack(createPolicy({ onGiveUp }).execute(operation));
    expect(onGiveUp.mock.calls).toMatchObject([[{ reason: 'not-idempotent', attempts: 1, evidence }]]);
  });
});

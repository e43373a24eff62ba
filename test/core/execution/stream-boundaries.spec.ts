import { describe, expect, it } from '@jest/globals';
import { defer, EMPTY, mergeMap, Subject, throwError, timer } from 'rxjs';
import { backoffRetry, Retryable, RetrySignal } from '../../../lib/index.js';
import { createFailingOperation, createFailure, neverSettle } from '../../support/failures.js';
import { advanceTime, runTimersAndTrack, trackObservable, trackPromise, useFakeTimers } from '../../support/time.js';
import { createPolicyWithoutJitter as createPolicy, getStats, startAndFlush } from '../limiters/support.js';

useFakeTimers();

describe('a stream that has emitted', () => {
  function startFeed(policy, options = {}) {
    const feed = new Subject();
    const result = trackObservable(feed.pipe(backoffRetry(policy, options)));
    feed.next(1);
    return { feed, result };
  }

  it('does not count as a second success when it completes', async () => {
    const policy = createPolicy({ maxAttempts: 1, attemptTimeout: 1000 });
    const { feed } = startFeed(policy);
    await startAndFlush(policy.execute(createFailingOperation()));
    feed.complete();
    expect(getStats(policy).failuresInARow).toBe(1);
  });

  it('is an open call from its idleTimeout until its next value', async () => {
    const policy = createPolicy({ idempotent: true, idleTimeout: 500 });
    const { feed } = startFeed(policy);
    await advanceTime(600);
    expect(getStats(policy).openCalls).toBe(1);
    feed.next(2);
    expect(getStats(policy).openCalls).toBe(0);
  });

  it("is aborted, and does not count as failed, if an earlier listener of the caller's signal fails it", () => {
    const [policy, controller] = [createPolicy(), new AbortController()];
    controller.signal.addEventListener('abort', () => feed.error(createFailure('transient')));
    const { feed, result } = startFeed(policy, { signal: controller.signal });
    controller.abort();
    expect([result.error, getStats(policy).failuresInARow]).toEqual([controller.signal.reason, 0]);
  });

  it('is cancelled when its enclosing attempt times out', async () => {
    let inner;
    const subscribe = () => {
      inner = startFeed(createPolicy({ idempotent: true }));
      return neverSettle();
    };
    await runTimersAndTrack(createPolicy({ attemptTimeout: 100 }).execute(subscribe));
    expect([inner.result.state, inner.result.at, inner.feed.observed]).toEqual(['rejected', 100, false]);
  });

  it("passes the caller's abort to an inner call that it starts later", async () => {
    const [controller, operation] = [new AbortController(), createFailingOperation()];
    class Service {
      @Retryable(createPolicy())
      async *read(@RetrySignal() _signal?) {
        yield 'first';
        yield await createPolicy().execute(operation);
      }
    }
    trackPromise(Array.fromAsync(new Service().read(controller.signal)));
    await advanceTime(150);
    controller.abort();
    await advanceTime(1000);
    expect(operation.callTimes).toEqual([0, 100]);
  });
});

it('counts a stream that completes without a value as a success', async () => {
  const policy = createPolicy({ maxAttempts: 1, attemptTimeout: 1000 });
  await startAndFlush(policy.execute(createFailingOperation()));
  trackObservable(EMPTY.pipe(backoffRetry(policy)));
  expect(getStats(policy)).toMatchObject({ failuresInARow: 0, openCalls: 0 });
});

it('counts the attempt that lasted resetAttemptsAfter as the first of maxAttempts', async () => {
  let attemptCount = 0;
  const source = defer(() =>
    timer(++attemptCount === 2 ? 1000 : 1).pipe(mergeMap(() => throwError(() => new Error('boom')))),
  );
  trackObservable(source.pipe(backoffRetry(createPolicy({ maxAttempts: 3, resetAttemptsAfter: 1000 }))));
  await advanceTime(10_000);
  expect(attemptCount).toBe(4);
});

it('cancels a generator call whose enclosing Observable is unsubscribed right after the first read', async () => {
  const operation = createFailingOperation();
  class Service {
    @Retryable(createPolicy())
    async *read() {
      yield await operation();
    }
  }
  const source = defer(() => Array.fromAsync(new Service().read()).catch(() => []));
  source.pipe(backoffRetry(createPolicy())).subscribe().unsubscribe();
  await advanceTime(1000);
  expect(operation.callTimes).toEqual([0]);
});

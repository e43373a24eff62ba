import { describe, expect, it, jest } from '@jest/globals';
import { AsyncLocalStorage } from 'node:async_hooks';
import {
  concat,
  defer,
  EMPTY,
  finalize,
  from,
  ignoreElements,
  lastValueFrom,
  NEVER,
  Observable,
  of,
  Subject,
  take,
  throwError,
  timer,
} from 'rxjs';
import { backoffRetry, getGiveUpInfo, Retryable, RetryPolicy, RetrySignal } from '../../lib/index.js';
import { createFailingOperation, createFlakyOperation } from '../support/failures.js';
import { advanceTime, trackObservable, sleep, useFakeTimers } from '../support/time.js';

useFakeTimers();

const NO_JITTER = { initialDelay: 100, jitter: 'none' } as const;
const failingSource = throwError(() => new Error('boom'));
const completeAfter = (ms) => timer(ms).pipe(ignoreElements());

describe('backoffRetry', () => {
  it('uses the default options when called without arguments', async () => {
    const result = trackObservable(failingSource.pipe(backoffRetry()));
    await advanceTime(5250);
    expect(getGiveUpInfo(result.error)).toMatchObject({ policy: 'backoffRetry', attempts: 4 });
  });

  it('rejects a policy class, which it cannot resolve', () => {
    expect(() => backoffRetry(RetryPolicy as any)).toThrow('inject one');
  });

  it('emits synchronously for a synchronous source, including an empty one', () => {
    expect(trackObservable(of(1, 2).pipe(backoffRetry()))).toMatchObject({ values: [1, 2], state: 'resolved' });
    expect(trackObservable(EMPTY.pipe(backoffRetry({ totalTimeout: 10 })))).toMatchObject({
      values: [],
      state: 'resolved',
    });
    expect(jest.getTimerCount()).toBe(0);
  });

  it('stops a synchronous source when the subscriber unsubscribes', () => {
    let producedCount = 0;
    function* generateNumbers() {
      while (producedCount < 1000) yield ++producedCount;
    }
    expect(trackObservable(from(generateNumbers()).pipe(backoffRetry(), take(2))).values).toEqual([1, 2]);
    expect(producedCount).toBe(2);
  });

  it('counts attempts for each subscriber, with no budget', async () => {
    const operation = createFailingOperation();
    const stream = defer(operation).pipe(backoffRetry({ ...NO_JITTER, maxAttempts: 3 }));
    const results = Array.from({ length: 50 }, () => trackObservable(stream));
    await advanceTime(300);
    expect(results.map(({ at }) => at)).toEqual(Array(50).fill(300));
    expect(operation.callTimes).toHaveLength(150);
  });

  it('resubscribes after values were emitted, and tears down each attempt before the delay', async () => {
    const teardown = jest.fn();
    const result = trackObservable(
      concat(of(1), failingSource).pipe(finalize(teardown), backoffRetry({ ...NO_JITTER, maxAttempts: 3 })),
    );
    expect(teardown).toHaveBeenCalledTimes(1);
    await advanceTime(300);
    expect(result).toMatchObject({ values: [1, 1, 1], state: 'rejected' });
    expect(teardown).toHaveBeenCalledTimes(3);
  });

  it('clears the backoff timer on unsubscribe', async () => {
    const operation = createFailingOperation();
    const result = trackObservable(defer(operation).pipe(backoffRetry({ ...NO_JITTER, totalTimeout: '1m' })));
    await advanceTime(50);
    result.subscription.unsubscribe();
    expect(jest.getTimerCount()).toBe(0);
    expect(operation.callTimes).toEqual([0]);
  });

  it("clears timeouts, and with releaseOn: 'first-value' releases the permit, on the first emission", async () => {
    const policy = new RetryPolicy({
      attemptTimeout: 100,
      totalTimeout: 200,
      concurrency: { limit: 1, releaseOn: 'first-value' },
    });
    const results = [1, 2].map((value) =>
      trackObservable(concat(completeAfter(50), of(value), NEVER).pipe(backoffRetry(policy))),
    );
    await advanceTime(10_000);
    expect(results).toMatchObject([
      { values: [1], state: 'pending' },
      { values: [2], state: 'pending' },
    ]);
  });

  it('restarts totalTimeout when the source fails after an emission', async () => {
    const source = jest
      .fn((): Observable<unknown> => NEVER)
      .mockReturnValueOnce(concat(of(1), completeAfter(5000), failingSource));
    const result = trackObservable(defer(source).pipe(backoffRetry({ ...NO_JITTER, totalTimeout: '1s' })));
    await advanceTime(10_000);
    expect(result).toMatchObject({ at: 6000, error: { limit: 'totalTimeout' } });
  });

  it('errors when the signal aborts after an emission', () => {
    const controller = new AbortController();
    const teardown = jest.fn();
    const result = trackObservable(
      concat(of(1), NEVER).pipe(finalize(teardown), backoffRetry({}, { signal: controller.signal })),
    );
    controller.abort('abort reason');
    expect(result).toMatchObject({ values: [1], error: 'abort reason' });
    expect(teardown).toHaveBeenCalled();
  });

  it.each([
    ['an Observable', of(1, 2), [1, 2]],
    ['a promise', Promise.resolve(3), [3]],
    ['an array', [4, 5], [[4, 5]]],
    ['text', 'fallback value', ['fallback value']],
  ])('emits %s returned by the fallback', async (_description, fallbackResult, values) => {
    const result = trackObservable(
      failingSource.pipe(backoffRetry({ maxAttempts: 1, fallback: () => fallbackResult })),
    );
    await advanceTime(0);
    expect(result).toMatchObject({ values, state: 'resolved' });
  });

  it('keeps retrying when the teardown of the source throws', async () => {
    const source = new Observable((subscriber) => {
      setTimeout(() => subscriber.error(new Error('boom')), 1);
      return () => JSON.parse('{');
    });
    const result = trackObservable(source.pipe(backoffRetry(NO_JITTER)));
    await advanceTime(1000);
    expect(getGiveUpInfo(result.error)?.attempts).toBe(4);
  });

  it("retries in the subscriber's async context when another context errors a shared source", async () => {
    jest.useRealTimers();
    const storage = new AsyncLocalStorage();
    const shared = new Subject();
    const source = jest.fn((): Observable<unknown> => of(storage.getStore())).mockReturnValueOnce(shared);
    const result = storage.run('subscriber', () =>
      lastValueFrom(defer(source).pipe(backoffRetry({ initialDelay: 0 }))),
    );
    storage.run('another request', () => shared.error(new Error('boom')));
    expect(await result).toBe('subscriber');
  });
});

describe('resetAttemptsAfter', () => {
  const subscribeToFeed = (uptimeMs, options) =>
    trackObservable(
      concat(of(1), completeAfter(uptimeMs), failingSource).pipe(backoffRetry({ ...NO_JITTER, ...options })),
    );

  it('keeps retrying a source that fails hourly, with initialDelay each time', async () => {
    const result = subscribeToFeed(3_600_000, { resetAttemptsAfter: '1h', maxAttempts: 2 });
    await advanceTime(10 * 3_600_100);
    expect(result.state).toBe('pending');
    expect(result.values).toHaveLength(11);
  });

  it('gives up on a source that fails immediately after each emission', async () => {
    const result = subscribeToFeed(0, { resetAttemptsAfter: '1m' });
    await advanceTime(3_600_000);
    expect(result).toMatchObject({ state: 'rejected', values: [1, 1, 1, 1] });
  });

  it('is disabled by default', async () => {
    const result = subscribeToFeed(3_600_000, {});
    await advanceTime(10 * 3_600_000);
    expect(result).toMatchObject({ state: 'rejected', values: [1, 1, 1, 1] });
  });
});

describe('a decorated Observable method', () => {
  class Feed {
    signals: AbortSignal[] = [];

    @Retryable(NO_JITTER)
    readOnce(source, @RetrySignal() signal?: AbortSignal): Observable<unknown> {
      this.signals.push(signal!);
      return source();
    }

    @Retryable({ ...NO_JITTER, resetAttemptsAfter: '1m' })
    readLive(source): Observable<unknown> {
      return source();
    }
  }

  it('is invoked on subscribe and for each retry, so that an eager promise is created again', async () => {
    const operation = createFlakyOperation(1);
    const stream = new Feed().readOnce(() => from(operation()));
    expect(operation.callTimes).toEqual([]);
    const result = trackObservable(stream);
    await advanceTime(100);
    expect(result.values).toEqual(['ok']);
    expect(operation.callTimes).toEqual([0, 100]);
  });

  it('is retried when it throws synchronously', async () => {
    const source = jest.fn(() => of('ok')).mockImplementationOnce(() => JSON.parse('{') as never);
    class Parser {
      @Retryable({ ...NO_JITTER, retryOn: () => true }) read(): Observable<string> {
        return source();
      }
    }
    const result = trackObservable(new Parser().read());
    await advanceTime(100);
    expect(result.values).toEqual(['ok']);
  });

  it('is not retried after an emission, unless resetAttemptsAfter is set', async () => {
    const source = () => concat(of(1, 2), failingSource);
    const [once, live] = [trackObservable(new Feed().readOnce(source)), trackObservable(new Feed().readLive(source))];
    await advanceTime(100);
    expect(once.values).toEqual([1, 2]);
    expect(getGiveUpInfo(once.error)?.reason).toBe('already-emitted');
    expect(live.values).toEqual([1, 2, 1, 2]);
  });

  it('aborts its signal on unsubscribe only before the first emission', () => {
    const feed = new Feed();
    for (const source of [NEVER, concat(of(1), NEVER)])
      trackObservable(feed.readOnce(() => source)).subscription.unsubscribe();
    expect(feed.signals.map(({ aborted }) => aborted)).toEqual([true, false]);
  });

  it("aborts its signal when the caller's signal aborts, also after an emission", () => {
    const [feed, controller] = [new Feed(), new AbortController()];
    trackObservable(feed.readOnce(() => concat(of(1), NEVER), controller.signal));
    controller.abort('abort reason');
    expect(feed.signals[0]!.reason).toBe('abort reason');
  });

  it('runs in the async context of its caller, not of its subscriber', async () => {
    jest.useRealTimers();
    const storage = new AsyncLocalStorage();
    const stream = storage.run('caller', () => new Feed().readOnce(() => of(storage.getStore())));
    await sleep(0);
    expect(await storage.run('subscriber', () => lastValueFrom(stream))).toBe('caller');
  });
});

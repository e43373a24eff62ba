import { afterEach, describe, expect, it } from '@jest/globals';
import { defer, Observable } from 'rxjs';
import { TestScheduler } from 'rxjs/testing';
import { backoffRetry, Retryable, RetryPolicy, RetryTimeoutError } from '../../lib/index.js';
import { configureRetryForTests } from '../../lib/testing/index.js';
import { createFailure } from '../support/failures.js';

const runMarbles = (callback) =>
  new TestScheduler((actual, expected) => expect(actual).toEqual(expected)).run(callback);
const OPTIONS = { initialDelay: 10, jitter: 'none', maxAttempts: 3 } as const;
const error = new Error('failed');

describe.each([
  ['without the kit', () => {}],
  ['under the kit', () => configureRetryForTests()],
  ['after the kit was restored', () => configureRetryForTests().restore()],
])('inside TestScheduler.run(), %s', (_setup, prepare) => {
  afterEach(() => configureRetryForTests().restore());

  const itInVirtualTime = (title, callback) =>
    it(title, () => {
      prepare();
      runMarbles(callback);
    });

  itInVirtualTime(
    'backoffRetry subscribes again after each delay',
    ({ cold, expectObservable, expectSubscriptions }) => {
      const source = cold('--#', {}, error);
      expectObservable(source.pipe(backoffRetry(OPTIONS))).toBe('36ms #', {}, error);
      expectSubscriptions(source.subscriptions).toBe(['^-!', '12ms ^-!', '34ms ^-!']);
    },
  );

  itInVirtualTime('unsubscribing ends the delay', ({ cold, expectObservable, expectSubscriptions }) => {
    const source = cold('--#', {}, error);
    expectObservable(source.pipe(backoffRetry(OPTIONS)), '5ms !').toBe('');
    expectSubscriptions(source.subscriptions).toBe(['^-!']);
  });

  itInVirtualTime('totalTimeout counts attempts and delays', ({ cold, expectObservable }) => {
    const sources = [cold('--#', {}, error), cold('-')];
    const result = defer(() => sources.shift()).pipe(backoffRetry({ ...OPTIONS, name: 'feed', totalTimeout: 50 }));
    expectObservable(result).toBe('50ms #', {}, expect.any(RetryTimeoutError));
  });

  itInVirtualTime("a breaker's open duration passes", ({ cold, expectObservable }) => {
    const operator = backoffRetry(new RetryPolicy({ maxAttempts: 1, circuitBreaker: { minCalls: 1, openFor: 1000 } }));
    const failure = createFailure('transient');
    expectObservable(cold('#', {}, failure).pipe(operator)).toBe('#', {}, failure);
    expectObservable(cold('a').pipe(operator), '999ms ^').toBe('999ms #', {}, expect.objectContaining({ status: 503 }));
    expectObservable(cold('a').pipe(operator), '2s ^').toBe('2s a');
  });

  itInVirtualTime('a decorated Observable method is retried', ({ cold, expectObservable }) => {
    const sources = [cold('#', {}, error), cold('a|')];
    class Feed {
      @Retryable(OPTIONS) read(): Observable<unknown> {
        return sources.shift();
      }
    }
    expectObservable(new Feed().read()).toBe('10ms a|');
  });
});

import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { expect, it, jest } from '@jest/globals';
import { isObservable, observable, Observable, of, throwError } from 'rxjs';
import { backoffRetry, getGiveUpInfo, Retryable, RetryPolicy } from '../../lib/index.js';
import { advanceTime, trackObservable, useFakeTimers } from '../support/time.js';

useFakeTimers();

const require = createRequire(import.meta.url);
const otherRxjs = require(join(dirname(require.resolve('rxjs/package.json')), 'dist/bundles/rxjs.umd.js'));

const sourceError = new Error('boom');
const createInteropObservable = (source) => ({
  [observable]: () => ({ subscribe: (observer) => source.subscribe(observer) }),
});

/** Each factory returns a source that emits 'ok', or errors if `shouldFail` is true. */
const sources: [string, (shouldFail) => unknown][] = [
  ['another copy of RxJS', (shouldFail) => (shouldFail ? otherRxjs.throwError(() => sourceError) : otherRxjs.of('ok'))],
  [
    'an interop Observable',
    (shouldFail) => createInteropObservable(shouldFail ? throwError(() => sourceError) : of('ok')),
  ],
  ['a promise', (shouldFail) => (shouldFail ? Promise.reject(sourceError) : Promise.resolve('ok'))],
  [
    'an async iterable',
    async function* (shouldFail) {
      if (shouldFail) throw sourceError;
      yield 'ok';
    },
  ],
];

class Feed {
  @Retryable({ initialDelay: 0 }) readWithoutTimeout(source): Observable<unknown> {
    return source();
  }
  @Retryable({ initialDelay: 0, attemptTimeout: '1s' }) readWithTimeout(source): Observable<unknown> {
    return source();
  }
}

it.each(sources)('retries an Observable method that returns %s', async (_description, source) => {
  for (const method of ['readWithoutTimeout', 'readWithTimeout']) {
    let callCount = 0;
    const result = trackObservable(new Feed()[method](() => source(++callCount < 3)));
    await advanceTime(10);
    expect(result).toMatchObject({ state: 'resolved', values: ['ok'] });
    expect(callCount).toBe(3);
  }
});

it.each(sources.slice(0, 3))('applies the operator to %s', async (_description, source) => {
  const operator = backoffRetry({ initialDelay: 0 });
  const [succeeded, failed] = [false, true].map((shouldFail) => trackObservable(operator(source(shouldFail) as any)));
  await advanceTime(10);
  expect(succeeded).toMatchObject({ state: 'resolved', values: ['ok'] });
  expect(failed.error).toBe(sourceError);
  expect(getGiveUpInfo(sourceError)?.attempts).toBe(4);
});

it('tears down a source from another copy of RxJS on unsubscribe', () => {
  const teardown = jest.fn();
  const source = new otherRxjs.Observable(() => teardown);
  expect(source).not.toBeInstanceOf(Observable);
  for (const policy of [new RetryPolicy(), new RetryPolicy({ concurrency: 1 })])
    trackObservable(source.pipe(backoffRetry(policy))).subscription.unsubscribe();
  expect(teardown).toHaveBeenCalledTimes(2);
});

it('recognizes the Observable of another copy of RxJS as a declared return type', () => {
  const method = jest.fn();
  const descriptor = { value: () => method() };
  const target = {};
  Reflect.defineMetadata('design:returntype', otherRxjs.Observable, target, 'read');
  Retryable()(target, 'read', descriptor as any);
  expect(isObservable(descriptor.value())).toBe(true);
  expect(method).not.toHaveBeenCalled();
});

it('fails immediately with a descriptive error when an Observable method returns undefined', () => {
  const { error } = trackObservable(new Feed().readWithoutTimeout(() => undefined));
  expect(error.message).toMatch(/'undefined' where a stream was expected/);
  expect(getGiveUpInfo(error)?.attempts).toBe(1);
});

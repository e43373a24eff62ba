import { describe, expect, it } from '@jest/globals';
import { RetryPolicy } from '../../../lib/index.js';
import { createFailingOperation, createFailure, createHttpError } from '../../support/failures.js';
import { runTimersAndTrack, useFakeTimers } from '../../support/time.js';

useFakeTimers();

const NO_RETRY_HEADERS = { 'x-should-retry': 'false' };
const wrapError = (cause, fields) => Object.assign(new Error('failed', { cause }), fields);
const REDIRECTED = { request: { _redirectable: { _redirectCount: 1 } } };

describe('x-should-retry: false does not hide an ambiguous failure', () => {
  it.each([
    [
      'a 500 caused by a reset',
      () => wrapError(createFailure('ambiguous'), { status: 500, headers: NO_RETRY_HEADERS }),
    ],
    ['a 429 after a redirected POST', () => Object.assign(createHttpError(429, 'post', NO_RETRY_HEADERS), REDIRECTED)],
    ['a 504 inside a 502', () => wrapError({ status: 504, headers: NO_RETRY_HEADERS }, { status: 502 })],
    [
      'a 504 aggregated with a transient error',
      () => new AggregateError([createFailure('transient'), { status: 504, headers: NO_RETRY_HEADERS }]),
    ],
    [
      'a POST aggregated with a GET',
      () => new AggregateError([createHttpError(504), createHttpError(504, 'post', NO_RETRY_HEADERS)]),
    ],
  ])('in %s', async (_name, createError) => {
    for (const retryNested of [false, true]) {
      const operation = createFailingOperation(createError);
      await runTimersAndTrack(new RetryPolicy({ retryNested }).execute(operation));
      expect(operation.callTimes).toHaveLength(1);
    }
  });

  it('in an earlier attempt with an idempotency key', async () => {
    const [inner, outer] = [new RetryPolicy({ idempotent: true }), new RetryPolicy({ retryNested: true })];
    const keys = new Set();
    await runTimersAndTrack(
      outer.execute(() =>
        inner.execute(({ number, idempotencyKey }) => {
          keys.add(idempotencyKey);
          throw number === 1 ? createFailure('ambiguous') : createHttpError(429, 'post', NO_RETRY_HEADERS);
        }),
      ),
    );
    expect(keys.size).toBe(1);
  });
});

import { describe, expect, it, jest } from '@jest/globals';
import { retryFetch } from '../../lib/http/index.js';
import { RetryModule, RetryPolicy } from '../../lib/index.js';
import { ENTRY_POINTS } from '../support/entry-points.js';
import { createFailingOperation, createFailure, createHttpError, neverSettle } from '../support/failures.js';
import { useEvents } from '../support/logs.js';

const getEvents = useEvents();
const createPolicy = (fallbackOn, options = {}) =>
  new RetryPolicy({ maxAttempts: 2, initialDelay: 0, fallback: () => 'fallback', fallbackOn, ...options });
const getResult = (promise) => promise.catch(() => 'error');

describe.each(ENTRY_POINTS)('fallbackOn, through %s', (_entryPoint, call) => {
  it.each([
    [undefined, 404, 'error', 1],
    [undefined, 503, 'fallback', 2],
    [404, 404, 'fallback', 1],
    [404, 401, 'error', 1],
    [404, 503, 'error', 2],
    ['401, 5xx', 401, 'fallback', 1],
    ['401, 5xx', 503, 'fallback', 2],
    [[404, (_error, { kind }) => kind !== 'permanent'], 503, 'fallback', 2],
    [Error, 400, 'fallback', 1],
  ])('%j on status %i gives the %s after %i attempts', async (fallbackOn, status, expected, attemptCount) => {
    const operation = createFailingOperation(() => createHttpError(status));
    expect(await getResult(call(createPolicy(fallbackOn), operation))).toBe(expected);
    expect(operation.callTimes).toHaveLength(attemptCount);
  });

  it('never runs the fallback of a cancelled call', async () => {
    const controller = new AbortController();
    const result = getResult(
      call(
        createPolicy(() => true),
        neverSettle,
        controller.signal,
      ),
    );
    controller.abort();
    expect(await result).toBe('error');
  });
});

describe('fallbackOn', () => {
  it("keeps the call's error, and reports a predicate that throws", async () => {
    const error = createFailure('permanent');
    const policy = createPolicy(() => JSON.parse('invalid'));
    await expect(policy.execute(() => Promise.reject(error))).rejects.toBe(error);
    expect(getEvents('fault')).toMatchObject([{ source: 'fallbackOn' }]);
  });

  it.each([
    [404, 'fallback'],
    [400, 'original'],
  ])('makes retryFetch answer status %i with the %s body', async (status, expected) => {
    const fetch = jest.fn(async () => new Response('original', { status }));
    const policy = createPolicy(404, { fallback: () => new Response('fallback') });
    const response = await retryFetch(policy, { fetch })('http://127.0.0.1/prices');
    expect([await response.text(), fetch.mock.calls.length]).toEqual([expected, 1]);
  });

  it("is rejected in the module's defaults, as fallback is", () => {
    expect(() => RetryModule.forRoot({ defaults: { fallbackOn: 404 } as any })).toThrow(/fallbackOn.* one operation/);
  });
});

it.each([
  ['circuit-open', 'fallback'],
  ['503, Circuit-Open', 'fallback'],
  ['rate-limit', 'CallRejectedError'],
])('matches fallbackOn %j against the reason of a rejection', async (fallbackOn, expected) => {
  const policy = new RetryPolicy({
    maxAttempts: 1,
    circuitBreaker: { minCalls: 1 },
    fallback: () => 'fallback',
    fallbackOn,
  });
  await expect(policy.execute(() => Promise.reject(new Error('down')))).rejects.toThrow('down');
  expect(await policy.execute(() => 'ok').catch((error) => error.name)).toBe(expected);
});

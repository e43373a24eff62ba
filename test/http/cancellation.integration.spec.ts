import { describe, expect, it, jest } from '@jest/globals';
import { getEventListeners } from 'node:events';
import { text } from 'node:stream/consumers';
import { getGiveUpInfo, RetryPolicy, RetryTimeoutError } from '../../lib/index.js';
import { useEvents } from '../support/logs.js';
import { getRejection } from '../support/outcome.js';
import { advanceTime, useFakeTimers } from '../support/time.js';
import { waitUntil } from '../support/wait-until.js';
import { CLIENTS, neverRespond, createFastPolicy, reply, startServer, replyPartially } from './support.js';

const events = useEvents();
useFakeTimers();

describe.each(CLIENTS)('%s', (name, client) => {
  const reason = new Error('cancelled by the caller');
  const expectCancelled = (error) =>
    name === 'retryFetch' ? expect(error).toBe(reason) : expect(error.code).toBe('ERR_CANCELED');

  it('sends no request when the signal is already aborted', async () => {
    const { url, requests } = await startServer(200);
    expectCancelled(await getRejection(client(createFastPolicy())(url, { signal: AbortSignal.abort(reason) })));
    expect(requests).toEqual([]);
  });

  it('rejects immediately when aborted during backoff, and releases the previous response', async () => {
    const { url, requests } = await startServer(replyPartially(503));
    const caller = new AbortController();
    const call = getRejection(client(new RetryPolicy())(url, { signal: caller.signal, streamed: true }));
    await waitUntil(() => events('retry').length);
    caller.abort(reason);
    expectCancelled(await call);
    await requests[0].closed;
    await advanceTime(60_000);
    expect(requests).toHaveLength(1);
  });

  it('aborts a running attempt, and does not retry it', async () => {
    const { url, requests } = await startServer(neverRespond);
    const caller = new AbortController();
    const call = getRejection(client(createFastPolicy({ retryOn: () => true }))(url, { signal: caller.signal }));
    await waitUntil(() => requests.length);
    caller.abort(reason);
    expectCancelled(await call);
    await requests[0].closed;
    expect(events('retry')).toEqual([]);
  });

  it('uses a new signal for each attempt, and does not apply timeouts to the body of the successful response', async () => {
    const { url, requests } = await startServer(neverRespond, replyPartially(200));
    const call = client(createFastPolicy({ attemptTimeout: 200, totalTimeout: 1000 }))(url, { streamed: true });
    await waitUntil(() => requests.length);
    await advanceTime(202);
    await requests[0].closed;
    const { stream } = await call;
    await advanceTime(2000);
    requests[1].response.end(' and the rest');
    expect(await text(stream())).toBe('half and the rest');
  });

  it('sets the previous failure as the cause of a totalTimeout error', async () => {
    const { url, requests } = await startServer(503, neverRespond);
    const call = getRejection(client(createFastPolicy({ totalTimeout: 1000 }))(url));
    await waitUntil(() => events('retry').length);
    await advanceTime(2);
    await waitUntil(() => requests.length === 2);
    await advanceTime(1000);
    expect(await call).toBeInstanceOf(RetryTimeoutError);
    expect((await call).cause.status).toBe(503);
  });

  it('sends no request for an attempt that timed out in attemptHeaders', async () => {
    const { url, requests } = await startServer(200);
    const attemptHeaders = () => new Promise((resolve) => setTimeout(resolve, 500, {}));
    const send = client(createFastPolicy({ attemptTimeout: 200 }), { attemptHeaders });
    const call = getRejection(send(url, { method: 'POST' }));
    await advanceTime(500);
    expect(await call).toBeInstanceOf(RetryTimeoutError);
    await client(createFastPolicy())(url);
    expect(requests.map(({ method }) => method)).toEqual(['GET']);
  });

  it.each([200, 503])("aborts the body of a final %i response when the caller's signal aborts", async (status) => {
    const { url, requests } = await startServer(replyPartially(status));
    const caller = new AbortController();
    const send = client(createFastPolicy({ attemptTimeout: 200, maxAttempts: 1 }));
    const { stream } = await send(url, { signal: caller.signal, streamed: true, validateStatus: () => true });
    const reading = getRejection(text(stream()));
    caller.abort(reason);
    expect((await reading).message).toMatch(/cancelled by the caller|aborted|canceled/);
    await requests[0].closed;
  });

  it('adds one listener to a shared signal, and removes it after the bodies are read', async () => {
    const { url } = await startServer(200);
    const { signal } = new AbortController();
    const send = client(createFastPolicy());
    const responses = await Promise.all(Array.from({ length: 200 }, () => send(url, { signal, streamed: true })));
    expect(getEventListeners(signal, 'abort')).toHaveLength(1);
    await Promise.all(responses.map(({ stream }) => text(stream())));
    await waitUntil(() => getEventListeners(signal, 'abort').length === 0);
  });

  describe('Retry-After', () => {
    it.each(['0', 'Sun, 06 Nov 1994 08:49:37 GMT'])(
      'uses the backoff delay after Retry-After: %s',
      async (retryAfter) => {
        const { url } = await startServer(reply(429, { 'retry-after': retryAfter }), 200);
        const call = client(new RetryPolicy({ jitter: 'none' }))(url);
        await waitUntil(() => events('retry').length);
        expect(events('retry')[0].delay).toBe(500);
        await advanceTime(500);
        expect((await call).status).toBe(200);
      },
    );

    it.each([
      [3600, 'max-retry-after'],
      [99_999_999_999, 'max-retry-after'],
      [30, 'total-timeout'],
    ])('gives up immediately on Retry-After: %i, and reports the delay', async (seconds, reason) => {
      const { url } = await startServer(reply(429, { 'retry-after': seconds }));
      const { outcome } = await client(new RetryPolicy({ totalTimeout: '10s' }))(url);
      expect(getGiveUpInfo(outcome)).toMatchObject({ reason, attempts: 1, retryAfter: seconds * 1000 });
    });

    it.each(['60s', '5s'])(
      'jitters calls that all received Retry-After: 5, with maxRetryAfter %s',
      async (maxRetryAfter) => {
        const { url } = await startServer(reply(429, { 'retry-after': '5' }));
        const send = client(new RetryPolicy({ maxRetryAfter }));
        for (let count = 0; count < 100; count++) void send(url);
        await waitUntil(() => events('retry').length === 100);
        const delays = events('retry').map(({ delay }) => delay);
        expect(Math.min(...delays)).toBeGreaterThanOrEqual(5000);
        expect(new Set(delays).size).toBeGreaterThan(50);
        jest.clearAllTimers();
      },
    );
  });
});

import { describe, expect, it } from '@jest/globals';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { getGiveUpInfo, RetryTimeoutError } from '../../lib/index.js';
import { useEvents } from '../support/logs.js';
import { getRejection } from '../support/outcome.js';
import {
  CLIENTS,
  resetConnection,
  neverRespond,
  createFastPolicy,
  reply,
  startServer,
  replyPartially,
  getClosedPortUrl,
} from './support.js';

const events = useEvents();
const POST = { method: 'POST', body: 'order' };

describe.each(CLIENTS)('%s', (_, client) => {
  describe('statuses', () => {
    it.each([408, 429, 500, 502, 503, 504])('retries a GET after %i', async (status) => {
      const { url, requests } = await startServer(status, status, 200);
      expect((await client(createFastPolicy())(url)).status).toBe(200);
      expect(requests).toHaveLength(3);
    });

    it.each([400, 401, 403, 404, 409, 422])(
      'returns a %i response without a retry, a fallback or an event',
      async (status) => {
        const { url, requests } = await startServer(status);
        for (const policy of [
          createFastPolicy({ fallback: () => 'fallback value' }),
          createFastPolicy({ retryOn: 503 }),
        ]) {
          expect((await client(policy)(url)).status).toBe(status);
        }
        expect(requests).toHaveLength(2);
        expect(events('give-up')).toEqual([]);
      },
    );

    it.each([
      ['402', 402, 'quota'],
      ['501', 501, 'permanent'],
      ['exhausted quota in a 429', reply(429, {}, { error: { code: 'insufficient_quota' } }), 'quota'],
      ['x-should-retry: false', reply(503, { 'x-should-retry': 'false' }), 'permanent'],
    ])('never retries %s', async (_, step, kind) => {
      const { outcome } = await client(createFastPolicy())((await startServer(step, 200)).url);
      expect(getGiveUpInfo(outcome)).toMatchObject({ kind, reason: 'not-retryable', attempts: 1 });
    });

    it('returns the last response, readable and with GiveUpInfo', async () => {
      const { url } = await startServer(503, 503, 503, reply(503, {}, 'last body'));
      const { outcome, stream } = await client(createFastPolicy({ name: 'api' }))(url, { streamed: true });
      expect(await text(stream())).toBe('last body');
      expect(getGiveUpInfo(outcome)).toEqual({ policy: 'api', kind: 'server', reason: 'max-attempts', attempts: 4 });
    });

    it('keeps the last response readable when the call gives up after its delay', async () => {
      const { url } = await startServer(503);
      const policy = createFastPolicy({ circuitBreaker: { minCalls: 1 } });
      const { outcome, stream } = await client(policy)(url, { streamed: true });
      expect(getGiveUpInfo(outcome)?.reason).toBe('circuit-open');
      expect(await text(stream())).toBe('status 503');
    });

    it('releases a discarded response whose body never ends', async () => {
      const { url, requests } = await startServer(replyPartially(503), 200);
      expect((await client(createFastPolicy())(url, { streamed: true })).status).toBe(200);
      await requests[0].closed;
    });

    it('rejects a malformed URL on the first attempt', async () => {
      const error = await getRejection(client(createFastPolicy())('http://'));
      expect(getGiveUpInfo(error)).toMatchObject({ kind: 'permanent', attempts: 1 });
    });
  });

  describe('non-idempotent requests', () => {
    const ambiguousResponses = [
      ['a connection reset', resetConnection],
      ['500', 500],
      ['a 503 without Retry-After', 503],
      ['504', 504],
      ["Nest's 408", reply(408, {}, { statusCode: 408 })],
    ] as const;

    describe.each(ambiguousResponses)('after %s', (_, step) => {
      it.each(['POST', 'PATCH', 'LOCK'])('does not resend a %s', async (method) => {
        const { url, requests } = await startServer(step, 200);
        await Promise.allSettled([client(createFastPolicy())(url, { method, body: 'order' })]);
        expect(requests).toHaveLength(1);
        expect(events('give-up')).toMatchObject([{ reason: 'not-idempotent' }]);
      });

      it.each([
        ['a PUT', {}, { method: 'PUT' }],
        ['a POST with a key', {}, { headers: { 'idempotency-KEY': 'k1' } }],
        ['a POST under an idempotent policy', { idempotent: true }, {}],
        ['a POST with retry.idempotent', {}, { retry: { idempotent: true } }],
      ])('resends %s', async (_, options, request) => {
        const { url, requests } = await startServer(step, 200);
        expect((await client(createFastPolicy(options))(url, { ...POST, ...request })).status).toBe(200);
        expect(requests.map(({ body }) => body)).toEqual(['order', 'order']);
      });
    });

    it('retries a POST after a refused connection or throttling', async () => {
      const send = client(createFastPolicy());
      expect(getGiveUpInfo(await getRejection(send(await getClosedPortUrl(), POST)))?.attempts).toBe(4);
      const { url } = await startServer(429, reply(503, { 'retry-after': '0' }), 200);
      expect((await send(url, POST)).status).toBe(200);
    });

    it.each(['', ' ', undefined, `${undefined}`])('does not treat %p as an idempotency key', async (key) => {
      const { url, requests } = await startServer(500, 200);
      await client(createFastPolicy())(url, { ...POST, headers: { 'Idempotency-Key': key } });
      expect(requests).toHaveLength(1);
    });

    it("generates one idempotency key for each call, keeps the caller's key, and adds none to a GET", async () => {
      const { url, getSentHeaders } = await startServer(resetConnection, 500, 200);
      const send = client(createFastPolicy(), { idempotencyKey: true });
      const request = Object.freeze({ ...POST, headers: Object.freeze({ accept: 'text/plain' }) });
      await send(url, request);
      await send(url, request);
      await send(url, { ...POST, headers: { 'Idempotency-Key': 'mine' } });
      await send(url);
      const [first, , , second] = getSentHeaders('idempotency-key');
      expect(getSentHeaders('idempotency-key')).toEqual([first, first, first, second, 'mine', undefined]);
      expect([first.length, second.length, first === second]).toEqual([36, 36, false]);
    });

    it('retries a GET that timed out, but not a POST', async () => {
      const send = client(createFastPolicy({ attemptTimeout: 50, maxAttempts: 2 }));
      const { url } = await startServer(neverRespond);
      expect(getGiveUpInfo(await getRejection(send(url)))?.attempts).toBe(2);
      const error = await getRejection(send(url, POST));
      expect(error).toBeInstanceOf(RetryTimeoutError);
      expect(getGiveUpInfo(error)).toMatchObject({ reason: 'not-idempotent', attempts: 1 });
    });
  });

  describe('bodies', () => {
    it('never resends a stream, and reports not-replayable', async () => {
      const { url, requests } = await startServer(503, 200);
      const { outcome } = await client(createFastPolicy())(url, {
        method: 'PUT',
        body: Readable.from([Buffer.from('a')]),
      });
      expect(getGiveUpInfo(outcome)?.reason).toBe('not-replayable');
      expect(requests.map(({ body }) => body)).toEqual(['a']);
    });

    it('calls the body factory for each attempt', async () => {
      const { url, requests } = await startServer(503, resetConnection, 200);
      const body = async () => Readable.from([Buffer.from('a'), Buffer.from('b')]);
      await client(createFastPolicy())(url, { method: 'PUT', retry: { body } });
      expect(requests.map(({ body }) => body)).toEqual(['ab', 'ab', 'ab']);
    });

    it('does not retry after the response was returned to the caller', async () => {
      const { url, requests } = await startServer(replyPartially(200), 200);
      const { stream } = await client(createFastPolicy())(url, { streamed: true });
      const reading = getRejection(text(stream()));
      resetConnection(requests[0].response);
      await reading;
      expect(requests).toHaveLength(1);
    });
  });
});

import { describe, expect, it, jest } from '@jest/globals';
import { text } from 'node:stream/consumers';
import { RetryConfigError } from '../../lib/index.js';
import { getRejection } from '../support/outcome.js';
import { CLIENTS, resetConnection, createFastPolicy, startServer, replyPartially } from './support.js';

const POST = { method: 'POST', body: 'order' };

describe.each(CLIENTS)('%s', (_, client) => {
  describe('policy options', () => {
    it('refreshes a token after a 401', async () => {
      const { url, getSentHeaders } = await startServer(401, 200);
      const policy = createFastPolicy({ retryOn: (error, { retryable }) => retryable || error.status === 401 });
      const attemptHeaders = async ({ error }) => ({ Authorization: error?.status === 401 ? 'fresh' : 'stale' });
      await client(policy, { attemptHeaders })(url, { ...POST, headers: { authorization: 'static' } });
      expect(getSentHeaders('authorization')).toEqual(['stale', 'fresh']);
    });

    it('omits an attemptHeaders entry that is null or undefined', async () => {
      const { url, getSentHeaders } = await startServer(200);
      await client(createFastPolicy(), { attemptHeaders: () => ({ authorization: undefined, 'x-tenant': null }) })(url);
      expect([...getSentHeaders('authorization'), ...getSentHeaders('x-tenant')]).toEqual([undefined, undefined]);
    });

    it.each([
      ['500', 500, 1],
      ['504', 504, 1],
      ['a reset', resetConnection, 1],
      ['429', 429, 2],
    ])('treats a DELETE with idempotent: false like a POST, after %s', async (_, step, count) => {
      const { url, requests } = await startServer(step, 200);
      await Promise.allSettled([client(createFastPolicy())(url, { method: 'DELETE', retry: { idempotent: false } })]);
      expect(requests).toHaveLength(count);
    });

    it('rejects retry: false and a string for client, and names the valid form', async () => {
      const { url } = await startServer(200);
      await expect(client(createFastPolicy())(url, { retry: false })).rejects.toThrow('use { maxAttempts: 1 }');
      expect(() => client(createFastPolicy(), { client: 'shop' })).toThrow("client is 'shop'. Use { name, version }.");
    });

    it('matches retryOn and neverRetryOn against the status', async () => {
      const { url, requests } = await startServer(409, 502, 200);
      expect((await client(createFastPolicy({ retryOn: 409 }))(url)).status).toBe(502);
      expect((await client(createFastPolicy({ neverRetryOn: 502 }))((await startServer(502, 200)).url)).status).toBe(
        502,
      );
      expect(requests).toHaveLength(2);
    });

    it('responds with the fallback value, and releases the failed response', async () => {
      const { url, requests } = await startServer(replyPartially(503));
      const fallback = jest.fn((error: any, { reason }: any) => ({ was: error.status, reason }));
      const { status, outcome } = await client(createFastPolicy({ fallback }))(url, { streamed: true });
      expect([status, outcome.data ?? (await outcome.json())]).toEqual([200, { was: 503, reason: 'max-attempts' }]);
      await Promise.all(requests.map(({ closed }) => closed));
    });

    it('returns the last response when the fallback rethrows its error', async () => {
      const fallback = (error) => Promise.reject(error);
      const { stream } = await client(createFastPolicy({ fallback }))((await startServer(503)).url, { streamed: true });
      expect(await text(stream())).toBe('status 503');
    });

    it('polls with retryOnResult', async () => {
      const { url } = await startServer(404, 202, 200);
      expect((await client(createFastPolicy({ retryOnResult: ({ status }) => status !== 200 }))(url)).status).toBe(200);
    });

    it('is not affected by an onRetry hook that rejects', async () => {
      const onRetry = () => Promise.reject(new Error('broken'));
      expect((await client(createFastPolicy({ onRetry }))((await startServer(503, 200)).url)).status).toBe(200);
    });

    it('keeps separate state for each origin', async () => {
      const send = client(createFastPolicy({ circuitBreaker: { minCalls: 2 } }));
      const [failing, healthy] = [await startServer(500), await startServer(200)];
      await send(`${failing.url}/a`);
      expect(await getRejection(send(`${failing.url}/b`))).toMatchObject({ reason: 'circuit-open' });
      expect((await send(healthy.url)).status).toBe(200);
    });

    it('makes all attempts of each of 50 concurrent calls', async () => {
      const { url, requests } = await startServer(503);
      const send = client(createFastPolicy({ budget: false }));
      await Promise.all(Array.from({ length: 50 }, () => send(url)));
      expect(requests).toHaveLength(200);
    });

    it('does not multiply attempts inside outer policies', async () => {
      const { url, requests } = await startServer(503);
      const send = client(createFastPolicy());
      const inner = async () => Promise.reject(new Error('failed', { cause: (await send(url)).outcome }));
      await getRejection(createFastPolicy().execute(() => createFastPolicy().execute(inner)));
      expect(requests).toHaveLength(4);
    });
  });

  describe('option validation', () => {
    it.each([
      [{ idempotenceKey: true }, /unknown option 'idempotenceKey'/],
      [{ client: { version: '1' } }, /client\.name is missing/],
      [{ obeyRetryControl: 'perhaps' }, /obeyRetryControl is 'perhaps'/],
    ])('throws for %j when the client is created', (options, message) => {
      expect(() => client(createFastPolicy(), options)).toThrow(message);
    });

    it('requires a RetryPolicy', () => {
      expect(() => client({ maxAttempts: 3 })).toThrow(/needs a RetryPolicy/);
    });

    it.each([3, { budget: false }, { body: 'text' }, { priority: 'urgent' }])('rejects retry: %j', async (retry) => {
      const { url, requests } = await startServer(200);
      expect(await getRejection(client(createFastPolicy())(url, { retry }))).toBeInstanceOf(RetryConfigError);
      expect(requests).toEqual([]);
    });
  });
});

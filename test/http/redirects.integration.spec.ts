import { describe, expect, it } from '@jest/globals';
import { Readable } from 'node:stream';
import { retryFetch } from '../../lib/http/index.js';
import { getGiveUpInfo } from '../../lib/index.js';
import { getRejection } from '../support/outcome.js';
import { CLIENTS, createFastPolicy, reply, startServer, getClosedPortUrl } from './support.js';

const POST = { method: 'POST', body: 'order' };
const redirectTo = (location, status = 303) => reply(status, { location });

describe.each(CLIENTS)('%s after a redirect', (_, client) => {
  it.each([302, 303, 307])('does not resend a POST whose %i redirects to a closed port', async (status) => {
    const { url, requests } = await startServer(redirectTo(await getClosedPortUrl(), status));
    const error = await getRejection(client(createFastPolicy())(url, POST));
    expect(getGiveUpInfo(error)).toMatchObject({ kind: 'ambiguous', reason: 'not-idempotent' });
    expect(requests).toHaveLength(1);
  });

  it.each([
    [429, {}],
    [401, { retryOn: 401 }],
  ])('does not resend a POST whose redirect target returns %i', async (status, options) => {
    const { url, requests } = await startServer(redirectTo('/receipt'), status, 200);
    expect((await client(createFastPolicy(options))(url, POST)).status).toBe(status);
    expect(requests.map(({ method }) => method)).toEqual(['POST', 'GET']);
  });

  it('retries a GET, and a POST with an idempotency key, at the original URL', async () => {
    const { url, requests } = await startServer(redirectTo(await getClosedPortUrl()));
    const send = client(createFastPolicy({ maxAttempts: 2 }), { idempotencyKey: true });
    await getRejection(send(url));
    await getRejection(send(url, POST));
    expect(requests.map(({ method }) => method)).toEqual(['GET', 'GET', 'POST', 'POST']);
  });

  it.each([
    ['an object', { 'X-Api-Key': 'key' }],
    ['Headers', new Headers({ 'X-Api-Key': 'key' })],
  ])('sends Retry-Context and attemptHeaders, given as %s, only to the original origin', async (_, headers) => {
    const otherOrigin = await startServer(200);
    const { url, getSentHeaders } = await startServer(redirectTo('/next'), redirectTo(otherOrigin.url));
    await client(createFastPolicy(), { client: { name: 'shop' }, attemptHeaders: () => headers })(url);
    expect(getSentHeaders('retry-context')).toEqual([expect.stringContaining('shop'), expect.stringContaining('shop')]);
    expect(getSentHeaders('x-api-key')).toEqual(['key', 'key']);
    expect([otherOrigin.getSentHeaders('retry-context'), otherOrigin.getSentHeaders('x-api-key')]).toEqual([
      [undefined],
      [undefined],
    ]);
  });

  it('does not retry a redirect loop', async () => {
    const error = await getRejection(
      client(createFastPolicy())((await startServer(redirectTo('/', 307))).url, { method: 'PUT' }),
    );
    expect(getGiveUpInfo(error)).toMatchObject({ kind: 'permanent', attempts: 1 });
  });
});

describe('retryFetch follows redirects like fetch', () => {
  const sendWithContext = retryFetch(createFastPolicy(), { client: { name: 'shop' } });
  const cases = [301, 302, 303, 307, 308].flatMap((status) =>
    ['GET', 'HEAD', 'POST', 'put', 'DELETE'].map((method) => [status, method] as const),
  );

  it.each(cases)('%i after %s, by URL and by Request', async (status, method) => {
    const other = await startServer(200);
    const { url } = await startServer((response) =>
      redirectTo(
        response.req.url === '/' ? Buffer.from('/é').toString('latin1') : `${other.url}${response.req.url}#x`,
        status,
      )(response),
    );
    const body = method === 'GET' || method === 'HEAD' ? undefined : 'order';
    const init = { method, body, headers: { Authorization: 'a', Cookie: 'c', 'Content-Language': 'en', 'X-Own': 'o' } };
    const captureExchange = async (pendingResponse) => {
      const response = await pendingResponse;
      const { method, url, headers, body } = other.requests.at(-1);
      const responseFields = [response.status, response.url, response.redirected, response.clone().redirected];
      return { responseFields, text: await response.text(), method, url, headers, body };
    };
    const expected = await captureExchange(fetch(url, init));
    expect(await captureExchange(sendWithContext(url, init))).toEqual(expected);
    expect(await captureExchange(sendWithContext(new Request(url, init)))).toEqual(expected);
  });

  it("delegates redirect: 'manual' and 'error' to fetch", async () => {
    const { url, requests } = await startServer(redirectTo('/next'));
    expect((await sendWithContext(url, { ...POST, redirect: 'manual' })).status).toBe(303);
    await expect(sendWithContext(new Request(url, { ...POST, redirect: 'error' }))).rejects.toThrow('fetch failed');
    expect(requests).toHaveLength(2);
  });

  it.each(['data:text/plain,hello', 'http://', 'credentials'])('rejects a redirect to %s', async (target) => {
    const { url, requests } = await startServer((response) =>
      redirectTo(target === 'credentials' ? url.replace('//', '//user:word@') : target)(response),
    );
    await expect(sendWithContext(url)).rejects.toThrow('fetch failed');
    expect(requests).toHaveLength(1);
  });

  it('does not send a consumed stream to the redirect target', async () => {
    const { url, requests } = await startServer(redirectTo('/next', 307));
    await expect(sendWithContext(url, { method: 'POST', body: Readable.from([Buffer.from('a')]) })).rejects.toThrow(
      'fetch failed',
    );
    expect(requests).toHaveLength(1);
  });
});

import { afterEach, describe, expect, it, jest } from '@jest/globals';
import { createHash } from 'node:crypto';
import { inspect } from 'node:util';
import { HttpStatusError, retryFetch } from '../../lib/http/index.js';
import { getGiveUpInfo } from '../../lib/index.js';
import { getRejection } from '../support/outcome.js';
import { createFastPolicy, reply, startServer, replyPartially, getClosedPortUrl } from './support.js';

const send = retryFetch(createFastPolicy({ idempotent: true }));
const createForm = (value) => {
  const form = new FormData();
  form.append('note', value);
  form.append('file', new Blob(['file content']), 'a.txt');
  return form;
};
const formatWithoutBoundary = ({ headers, body }) =>
  `${headers['content-type']} ${body}`.replace(/-+formdata-undici-\d+/g, '');

describe('request and response bodies', () => {
  const bodies: [string, () => any][] = [
    ['text', () => 'héllo'],
    ['a Buffer', () => Buffer.from('hello')],
    ['an ArrayBuffer', () => new TextEncoder().encode('hello').buffer],
    ['a Blob', () => new Blob(['hello'], { type: 'text/x' })],
    ['URLSearchParams', () => new URLSearchParams({ a: 'b c' })],
    ['a form', () => createForm('hello')],
  ];

  it.each(bodies)('resends %s unchanged, also from a Request', async (_, body) => {
    const { url, requests } = await startServer(200, 503, 200, 503, 200);
    await fetch(url, { method: 'POST', body: body() });
    await send(url, { method: 'POST', body: body() });
    await send(new Request(url, { method: 'POST', body: body() }));
    expect(requests.map(formatWithoutBoundary)).toEqual(Array(5).fill(formatWithoutBoundary(requests[0])));
  });

  it('resends the original URL, body and headers after the caller mutates them', async () => {
    const { url, requests, getSentHeaders } = await startServer(503, 200);
    const [target, body, headers] = [new URL(url), Buffer.from('first'), { 'x-n': '1' }];
    const call = send(target, { method: 'POST', body, headers });
    [target.pathname, headers['x-n']] = ['/other', '2'];
    body.fill('x');
    await call;
    expect(requests.map(({ url, body }) => url + body)).toEqual(['/first', '/first']);
    expect(getSentHeaders('x-n')).toEqual(['1', '1']);
  });

  it('never resends a web stream, also from a Request', async () => {
    const { url, requests } = await startServer(503);
    const init = () => ({ method: 'POST', body: new Blob(['once']).stream(), duplex: 'half' as const });
    expect(getGiveUpInfo(await send(url, init()))?.reason).toBe('not-replayable');
    expect(getGiveUpInfo(await send(new Request(url, init())))?.reason).toBe('not-replayable');
    expect(requests.map(({ body }) => body)).toEqual(['once', 'once']);
  });

  it('rejects a consumed Request, like fetch', async () => {
    const { url, requests } = await startServer(200);
    const request = new Request(url, { method: 'POST', body: 'once' });
    await send(request);
    expect((await getRejection(send(request))).name).toBe('TypeError');
    expect(requests).toHaveLength(1);
  });

  it('leaves a 429 body of any size readable after peeking at it', async () => {
    for (const body of [{ error: { code: 'insufficient_quota' } }, { padding: 'x'.repeat(300_000) }]) {
      expect(await (await send((await startServer(reply(429, {}, body))).url)).json()).toEqual(body);
    }
  });

  it('does not wait indefinitely for the JSON body of a 429', async () => {
    const { url, requests } = await startServer(replyPartially(429, { 'content-type': 'application/json' }), 200);
    expect((await send(url)).status).toBe(200);
    await requests[0].closed;
  });
});

describe('as a replacement for fetch', () => {
  const { fetch: realFetch } = globalThis;
  afterEach(() => {
    globalThis.fetch = realFetch;
  });

  it('accepts every form of headers, and a Request as init', async () => {
    const { url, getSentHeaders } = await startServer(200);
    await send(url, { headers: new Headers({ 'x-n': '1' }) });
    await send(url, {
      headers: [
        ['x-n', '2'],
        ['X-N', '3'],
      ],
    });
    await send(new Request(url, { headers: { 'x-n': '4' } }), { headers: { 'x-n': '5' } });
    await send(url, new Request(url, { headers: { 'x-n': '6' } }));
    expect(getSentHeaders('x-n')).toEqual(['1', '2, 3', '5', '6']);
  });

  it('reads inherited init properties, and the referrer of a Request', async () => {
    const { url, requests, getSentHeaders } = await startServer(503, 503, 200);
    await send(url, Object.create({ method: 'POST', body: 'order', retry: { maxAttempts: 2 } }));
    expect(requests.map(({ method, body }) => method + body)).toEqual(['POSTorder', 'POSTorder']);
    await send(new Request(url, { referrer: `${url}/page` }));
    expect(getSentHeaders('referer').at(-1)).toBe(`${url}/page`);
  });

  it('honours the signal of a Request', async () => {
    const reason = new Error('cancelled by the caller');
    expect(
      await getRejection(send(new Request((await startServer(200)).url, { signal: AbortSignal.abort(reason) }))),
    ).toBe(reason);
  });

  it('checks integrity after a redirect, and does not resend a POST that has it', async () => {
    const integrity = `sha256-${createHash('sha256').update('status 200').digest('base64')}`;
    const { url, requests } = await startServer(
      reply(303, { location: '/next' }),
      200,
      reply(303, { location: await getClosedPortUrl() }),
    );
    const sendOnce = retryFetch(createFastPolicy());
    expect((await sendOnce(url, { method: 'POST', integrity })).status).toBe(200);
    await getRejection(sendOnce(url, { method: 'POST', integrity }));
    expect(requests).toHaveLength(3);
  });

  it('can replace the global fetch, also inside another wrapper', async () => {
    const { url, requests } = await startServer(503);
    const retryingFetch = retryFetch(createFastPolicy());
    globalThis.fetch = (input, init) => retryingFetch(input, { ...init });
    expect((await fetch(url)).status).toBe(503);
    expect(requests).toHaveLength(4);
  });

  it('does not multiply attempts when its fetch option also retries', async () => {
    const { url, requests } = await startServer(503);
    const response = await retryFetch(createFastPolicy(), { fetch: send })(url);
    expect([getGiveUpInfo(response)?.reason, requests.length]).toEqual(['nested', 4]);
  });

  it('distinguishes origins with a common prefix', async () => {
    const origins: unknown[] = [];
    const attemptHeaders = ({ origin }) => (origins.push(origin), {});
    const sendToMock = retryFetch(createFastPolicy(), { attemptHeaders, fetch: async () => new Response() });
    for (const url of [
      'http://a.test/',
      'http://a.test.b/',
      'http://a.test',
      'http://a.test@c.test/',
      'HTTP://C.test:80',
    ]) {
      await sendToMock(url);
    }
    expect(origins).toEqual(['a.test', 'a.test.b', 'a.test', 'c.test', 'c.test'].map((host) => `http://${host}`));
  });

  it('uses a global fetch that is replaced after its creation', async () => {
    globalThis.fetch = async () => new Response('from a mock');
    expect(await (await send((await startServer(200)).url)).text()).toBe('from a mock');
  });

  it('does not resend a POST after an unclassified error', async () => {
    const fetch = jest.fn(() => Promise.reject(new Error('boom')));
    const sendToCustomFetch = retryFetch(createFastPolicy(), { fetch });
    await getRejection(sendToCustomFetch('/relative', { method: 'POST' }));
    expect(fetch).toHaveBeenCalledTimes(1);
    await getRejection(sendToCustomFetch('/relative'));
    expect(fetch).toHaveBeenCalledTimes(5);
  });
});

describe('hooks', () => {
  it('receive a failure status as an HttpStatusError that does not print the URL', async () => {
    const { url } = await startServer(reply(503, {}, 'busy'), 200);
    const received: any[] = [];
    const beforeRetry = async ({ error }) => received.push(error, await error.response.text());
    await retryFetch(createFastPolicy({ beforeRetry }))(`${url}/MARKER`);
    expect(received).toEqual([expect.any(HttpStatusError), 'busy']);
    expect(inspect(received[0])).not.toContain('MARKER');
  });

  it('can return a Response that streams the last body', async () => {
    const fallback = ({ response }) => new Response(response.body, { status: 203 });
    const response = await retryFetch(createFastPolicy({ fallback }))((await startServer(503)).url);
    expect([response.status, await response.text()]).toEqual([203, 'status 503']);
  });
});

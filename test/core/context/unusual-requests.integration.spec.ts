import { describe, expect, it } from '@jest/globals';
import axios from 'axios';
import { once } from 'node:events';
import http from 'node:http';
import http2 from 'node:http2';
import https from 'node:https';
import net from 'node:net';
import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import { Agent, interceptors, ProxyAgent, request } from 'undici';
import { getClosedPortUrl } from '../../http/support.js';
import { ENTRY_POINTS } from '../../support/entry-points.js';
import { waitUntil } from '../../support/wait-until.js';
import {
  addCleanup,
  countAttempts,
  createPolicy,
  createRefusedError,
  listen,
  runCall,
  sendWithFetch,
  startStatusServer,
  throwAfter,
} from './support.js';

describe.each([
  ['fetch', () => (url) => sendWithFetch(url)],
  [
    'axios',
    () => {
      const httpAgent = new http.Agent({ keepAlive: true, maxSockets: 1 });
      return (url) => axios.post(url, 'body', { proxy: false, httpAgent });
    },
  ],
  [
    "undici's interceptor",
    () => {
      const dispatcher = new Agent({ connections: 1 }).compose(interceptors.redirect({ maxRedirections: 3 }));
      return async (url) => (await request(url, { method: 'POST', dispatcher })).body.dump();
    },
  ],
] as any[])('a redirect followed by %s', (_name, createClient) => {
  it('does not repeat a POST that was answered with a 303 to a closed port', async () => {
    const [{ url }, closedUrl, post] = [await startStatusServer(), await getClosedPortUrl(), createClient()];
    expect(await countAttempts(() => post(`${url}/303?location=${closedUrl}`))).toBe(1);
  });

  it('attributes the request after a 307 to its own attempt on a shared connection', async () => {
    const [{ url }, post] = [await startStatusServer(), createClient()];
    const counts = [429, 201, 429, 201].map((status) =>
      countAttempts(() => throwAfter(post(`${url}/307?location=/${status}`))),
    );
    expect(await Promise.all(counts)).toEqual([4, 1, 4, 1]);
  });
});

describe('through a proxy', () => {
  async function createTunnelAgent(handleConnect) {
    const agent = new ProxyAgent({
      uri: await listen(http.createServer().on('connect', handleConnect)),
      proxyTunnel: true,
    });
    addCleanup(() => agent.destroy());
    return agent;
  }

  it.each([
    ['/429', 4],
    ['/500', 1],
  ])('judges POST %s by its own response, and not by the CONNECT', async (path, expectedCount) => {
    const { url } = await startStatusServer();
    const dispatcher = await createTunnelAgent((_request, socket) => {
      socket.write('HTTP/1.1 200 OK\r\n\r\n');
      const upstream = net.connect(Number(new URL(url).port), '127.0.0.1').on('error', () => {});
      socket
        .on('error', () => {})
        .pipe(upstream)
        .pipe(socket);
    });
    expect(await countAttempts(() => throwAfter(sendWithFetch(url + path, 'POST', { dispatcher })))).toBe(
      expectedCount,
    );
  });

  it('retries a POST whose tunnel was not opened', async () => {
    const { url } = await startStatusServer();
    const dispatcher = await createTunnelAgent((_request, socket) => socket.end('HTTP/1.1 502 Bad Gateway\r\n\r\n'));
    expect(await countAttempts(() => throwAfter(sendWithFetch(`${url}/201`, 'POST', { dispatcher })))).toBe(4);
  });
});

it.each([
  ['/500', 1],
  ['/429', 4],
  ['/reset', 1],
])('does not take a 100 Continue for the response of POST %s', async (path, expectedCount) => {
  const { url } = await startStatusServer();
  const post = async () => {
    const upload = http.request(url + path, { method: 'POST', headers: { expect: '100-continue' } });
    await once(upload, 'continue');
    (await once(upload.end('body'), 'response'))[0].resume();
  };
  expect(await countAttempts(() => throwAfter(post()))).toBe(expectedCount);
});

it.each([
  ['fetch', (url) => sendWithFetch(url)],
  ['node:https', (url) => once(https.request(url, { method: 'POST' }).end(), 'response')],
])('retries a POST of %s whose TLS handshake was cut off', async (_name, post) => {
  const url = await listen(net.createServer((socket) => socket.resume().end()));
  expect(await countAttempts(() => throwAfter(post(url.replace('http', 'https'))))).toBe(4);
});

it('retries a POST whose HTTP/2 stream the server refused', async () => {
  const server = http2.createServer().on('stream', (stream: any) => {
    stream.on('error', () => {}).close(http2.constants.NGHTTP2_REFUSED_STREAM);
  });
  const session = http2.connect(await listen(server)).on('error', () => {});
  addCleanup(() => session.destroy());
  expect(await countAttempts(() => once(session.request({ ':method': 'POST' }).end(), 'response'))).toBe(4);
});

it.each([
  ['fetch', (url, signal) => sendWithFetch(url, 'POST', { signal })],
  ['node:http', (url, signal) => once(http.request(url, { method: 'POST', signal }).end(), 'response')],
])('does not repeat a POST of %s that was aborted after it had arrived', async (_name, post) => {
  const { url, server } = await startStatusServer();
  const operation = () => {
    const controller = new AbortController();
    server.once('request', () => controller.abort());
    return throwAfter(post(`${url}/hang`, controller.signal));
  };
  expect(await countAttempts(operation)).toBe(1);
});

describe('when one branch of Promise.all fails', () => {
  it('does not repeat a POST that is still in flight', async () => {
    const { url, server } = await startStatusServer();
    const failOnArrival = () => once(server, 'request').then(() => Promise.reject(createRefusedError()));
    expect(await countAttempts(() => Promise.all([sendWithFetch(`${url}/hang`), failOnArrival()]))).toBe(1);
  });

  it.each([
    ['fetch', (url) => sendWithFetch(url, 'POST', { body: 'body' })],
    ['axios', (url) => axios.post(url, 'body', { proxy: false })],
    ['a later inner call', (url) => yieldToEventLoop().then(() => runCall(() => sendWithFetch(url)))],
    ['a later step', (url) => yieldToEventLoop().then(() => sendWithFetch(url))],
  ])('does not repeat a POST that %s starts after the failure', async (_name, post) => {
    const { url, requests } = await startStatusServer();
    const operation = () => Promise.all([post(`${url}/201`), Promise.reject(createRefusedError())]);
    const result = await runCall(operation, { initialDelay: 30, maxDelay: 30, jitter: 'none' });
    await waitUntil(() => requests.length > 0);
    expect(result).toMatchObject({ attemptCount: 1, giveUp: { kind: 'ambiguous', reason: 'not-idempotent' } });
  });

  it('retries an idempotent call whose POST starts after the failure', async () => {
    const { url } = await startStatusServer();
    const operation = () => Promise.all([sendWithFetch(`${url}/201`).catch(() => {}), Promise.reject(new Error())]);
    expect(await countAttempts(operation, { idempotent: true })).toBe(4);
  });
});

it.each(ENTRY_POINTS)('observes the POST of a lazy thenable through %s', async (_name, run) => {
  const { url, requests } = await startStatusServer();
  const createQuery = () => ({
    then: (resolve, reject) => throwAfter(sendWithFetch(`${url}/500`)).then(resolve, reject),
  });
  await expect(run(createPolicy(), createQuery)).rejects.toThrow('The operation failed');
  expect(requests).toHaveLength(1);
});

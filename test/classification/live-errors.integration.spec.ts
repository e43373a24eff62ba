import { createServer } from 'node:http';
import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import axios from 'axios';
import { createTransport } from 'nodemailer';
import pg from 'pg';
import { classifyFailure } from '../../lib/index.js';
import { listenOnLoopback, unusedPort } from '../support/fault-proxy.js';
import { getRejectionKind, getRejection } from '../support/outcome.js';

let origin, closedPort;
const server = createServer((request, response) => {
  const path = request.url!.slice(1);
  if (path === 'reset') request.socket.resetAndDestroy();
  else if (path === 'close') request.socket.end();
  else if (path === 'garbage') request.socket.end('not http\r\n\r\n');
  else if (path === 'truncated')
    response.writeHead(200, { 'content-length': 99 }).write('{', () => request.socket.end());
  else if (path === 'loop') response.writeHead(302, { location: '/loop' }).end();
  else if (path === 'handled') response.writeHead(303, { location: `http://127.0.0.1:${closedPort}` }).end();
  else if (path !== 'silent') response.writeHead(Number(path), { 'retry-after': '7' }).end();
});

beforeAll(async () => {
  origin = `http://127.0.0.1:${await listenOnLoopback(server)}`;
  closedPort = await unusedPort();
});
afterAll(() => server.close().closeAllConnections());

const createAxiosPost = (adapter) => (url, signal?) => axios.post(url, 'order', { adapter, signal, proxy: false });

describe.each<[string, any]>([
  ['fetch', (url, signal) => fetch(url, { method: 'POST', body: 'order', signal }).then((response) => response.text())],
  ['axios', createAxiosPost('http')],
  ["axios's fetch adapter", createAxiosPost('fetch')],
])('%s', (_, post) => {
  it.each(['reset', 'close', 'garbage', 'truncated'])('is ambiguous after %s', async (path) => {
    expect(await getRejectionKind(post(`${origin}/${path}`))).toBe('ambiguous');
  });

  it('is transient when refused', async () => {
    expect(await getRejectionKind(post(`http://127.0.0.1:${closedPort}`))).toBe('transient');
  });

  it('is permanent for a malformed URL, a redirect loop and TLS to a plain port', async () => {
    const urls = ['http://[', `${origin}/loop`, origin.replace('http', 'https')];
    expect(await Promise.all(urls.map((url) => getRejectionKind(post(url))))).toEqual(urls.map(() => 'permanent'));
  });

  it('tells a timeout from an abort', async () => {
    expect(await getRejectionKind(post(`${origin}/silent`, AbortSignal.timeout(20)))).toBe('ambiguous');
    expect(await getRejectionKind(post(`${origin}/silent`, AbortSignal.abort()))).toBe('aborted');
  });
});

it.each([
  [401, 'permanent'],
  [413, 'permanent'],
  [422, 'permanent'],
  [429, 'throttled'],
  [500, 'server'],
  [503, 'throttled'],
  [504, 'ambiguous'],
])("reads axios's %i as %s", async (status, kind) => {
  const error = await getRejection(createAxiosPost('http')(`${origin}/${status}`));
  expect(classifyFailure(error)).toMatchObject({ kind, status, method: 'POST', retryAfter: 7000 });
});

it('does not take a refusal after a redirect for an unsent POST', async () => {
  const error = await getRejection(createAxiosPost('http')(`${origin}/handled`));
  expect(classifyFailure(error)).toMatchObject({ kind: 'ambiguous', method: 'POST' });
});

it('is transient when every address of a name refuses', async () => {
  const lookup = async () => [
    [
      { address: '127.0.0.1', family: 4 },
      { address: '::ffff:127.0.0.1', family: 6 },
    ],
  ];
  const error = await getRejection(
    axios.post(`http://two.test:${closedPort}`, '', { lookup: lookup as any, proxy: false }),
  );
  expect([error.cause.errors.length, classifyFailure(error).kind]).toEqual([2, 'transient']);
});

it('is transient when pg or nodemailer is refused', async () => {
  const target = { host: '127.0.0.1', port: closedPort };
  expect(await getRejectionKind(new pg.Client(target).connect())).toBe('transient');
  expect(await getRejectionKind(createTransport(target).sendMail({ to: 'a@example.test' }))).toBe('transient');
});

import { afterEach } from '@jest/globals';
import axios from 'axios';
import { once } from 'node:events';
import http from 'node:http';
import http2 from 'node:http2';
import { text } from 'node:stream/consumers';
import { Agent, H2CClient, request as sendWithUndici } from 'undici';
import { RetryPolicy } from '../../../lib/index.js';
import { forceGarbageCollection } from '../../support/collect-garbage.js';

const cleanups: (() => unknown)[] = [];

afterEach(async () => {
  for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
});

export const addCleanup = (cleanup) => void cleanups.push(cleanup);

/** Four attempts with short delays. It has no budget, so that attempt counts depend on the failures alone. */
export const createPolicy = (options = {}) =>
  new RetryPolicy({ initialDelay: 1, maxDelay: 2, budget: false, ...options });

export const createRefusedError = () =>
  Object.assign(new Error('connect ECONNREFUSED'), { code: 'ECONNREFUSED', syscall: 'connect' });

/** Runs `operation` under a new policy. Returns the number of attempts, the error, and the policy's give-up event. */
export async function runCall(operation, options = {}) {
  const result: any = { attemptCount: 0 };
  const policy = createPolicy({ ...options, onGiveUp: (event) => void (result.giveUp = event) });
  await policy
    .execute((attempt) => (result.attemptCount++, operation(attempt)))
    .catch((error) => (result.error = error));
  return result;
}

export async function countAttempts(operation, options = {}) {
  return (await runCall(operation, options)).attemptCount;
}

export async function listen(server) {
  const sockets = new Set<any>();
  server.on('connection', (socket) => sockets.add(socket));
  addCleanup(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return `http://127.0.0.1:${server.address().port}`;
}

/**
 * Starts a server that responds with the status in the path and the headers in the query, as for `/429?retry-after=2`.
 * `/reset` drops the request, and `/hang` never responds. `requests` lists the method and path of each request.
 */
export async function startStatusServer(protocol = 'http1') {
  const requests: string[] = [];
  const handleRequest = (request, response) => {
    const { pathname, searchParams } = new URL(request.url, 'http://localhost');
    const action = pathname.split('/')[1];
    requests.push(`${request.method} ${pathname}`);
    request.resume().on('end', () => {
      if (action === 'reset') response.destroy(new Error('reset'));
      else if (action !== 'hang') response.writeHead(Number(action), Object.fromEntries(searchParams)).end('body');
    });
  };
  const server = protocol === 'http2' ? http2.createServer(handleRequest) : http.createServer(handleRequest);
  return { url: await listen(server), requests, server };
}

function createUndiciClient(url, dispatcher) {
  addCleanup(() => dispatcher.destroy());
  return async (method, path) => {
    const { statusCode, body } = await sendWithUndici(url + path, { method, dispatcher });
    await body.dump();
    return statusCode;
  };
}

function createSingleSocketAgent() {
  const agent = new http.Agent({ keepAlive: true, maxSockets: 1 });
  addCleanup(() => agent.destroy());
  return agent;
}

export async function sendWithFetch(url, method = 'POST', options = {}) {
  const response = await fetch(url, { method, ...options });
  await response.text();
  return response.status;
}

/** Each client as `url => (method, path) => status`, with its protocol. A pool has one connection, so it saturates. */
export const CLIENTS: [string, string, (url) => (method, path) => Promise<number>][] = [
  ['fetch', 'http1', (url) => (method, path) => sendWithFetch(url + path, method)],
  [
    'fetch with a pool',
    'http1',
    (url) => {
      const dispatcher = new Agent({ connections: 1 });
      addCleanup(() => dispatcher.destroy());
      return (method, path) => sendWithFetch(url + path, method, { dispatcher });
    },
  ],
  ['undici', 'http1', (url) => createUndiciClient(url, new Agent({ connections: 1 }))],
  ['undici over HTTP/2', 'http2', (url) => createUndiciClient(url, new H2CClient(url))],
  [
    'node:http',
    'http1',
    (url) => {
      const agent = createSingleSocketAgent();
      return async (method, path) => {
        const [response] = await once(http.request(url + path, { method, agent }).end(), 'response');
        await text(response);
        return response.statusCode;
      };
    },
  ],
  [
    'node:http2',
    'http2',
    (url) => {
      let session;
      addCleanup(() => session?.destroy());
      return async (method, path) => {
        if (!session || session.destroyed) session = http2.connect(url).on('error', () => {});
        const stream = session.request({ ':method': method, ':path': path });
        const [headers] = await once(stream.end(), 'response');
        await text(stream);
        return headers[':status'];
      };
    },
  ],
  [
    'axios',
    'http1',
    (url) => {
      const client = axios.create({ proxy: false, httpAgent: createSingleSocketAgent(), validateStatus: null });
      return async (method, path) => (await client.request({ method, url: url + path })).status;
    },
  ],
];

/** Awaits `work`, and then throws an error that shows nothing of its result or its error. */
export async function throwAfter(work): Promise<never> {
  await Promise.allSettled([work]);
  throw new Error('The operation failed');
}

export async function collectGarbage() {
  // A `WeakRef` keeps its target until the current task ends.
  await new Promise((resolve) => setImmediate(resolve));
  forceGarbageCollection();
}

import { afterEach } from '@jest/globals';
import axios from 'axios';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { retryAxios, retryFetch } from '../../lib/http/index.js';
import { RetryPolicy } from '../../lib/index.js';

const openServers: any[] = [];

afterEach(() => {
  for (const server of openServers.splice(0)) server.close().closeAllConnections();
});

/**
 * Returns a handler that responds with `status`, `headers` and `body`. A `body` that is not a string is sent as
 * JSON.
 */
export const reply =
  (status, headers = {}, body: any = `status ${status}`) =>
  (response) =>
    typeof body === 'string'
      ? response.writeHead(status, headers).end(body)
      : response.writeHead(status, { 'content-type': 'application/json', ...headers }).end(JSON.stringify(body));
export const resetConnection = (response) => response.socket.destroy();
export const neverRespond = () => {};
/** Returns a handler that sends a partial body. The test can end it through `requests[n].response`. */
export const replyPartially =
  (status, headers = {}) =>
  (response) =>
    response.writeHead(status, headers).write('half');

/**
 * Starts a server that reads each request fully and responds with the next of `steps`, each a status or a handler.
 * The last step repeats.
 */
export async function startServer(...steps) {
  const requests: any[] = [];
  const server = createServer((request, response) => {
    const closed = once(response, 'close');
    buffer(request).then(
      (body) => {
        const step = steps[Math.min(requests.length, steps.length - 1)];
        const { method, url, headers } = request;
        requests.push({ method, url, headers, body: body.toString(), response, closed });
        (typeof step === 'number' ? reply(step) : step)(response);
      },
      () => {},
    );
  });
  openServers.push(server);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const getSentHeaders = (header) => requests.map(({ headers }) => headers[header]);
  return { url: `http://127.0.0.1:${(server.address() as any).port}`, requests, getSentHeaders, server };
}

/** Returns a loopback URL that refuses connections. */
export async function getClosedPortUrl() {
  const { url, server } = await startServer(200);
  await once(server.close(), 'close');
  return url;
}

export const createFastPolicy = (options = {}) => new RetryPolicy({ initialDelay: 1, maxDelay: 2, ...options });

/**
 * Factories that give both clients one interface. A call resolves to `{ status, outcome, stream }` for any status,
 * where `outcome` is the response or the axios error. With `streamed`, axios returns the body as a stream, like
 * fetch.
 */
export const CLIENTS: [string, (policy, options?) => (url, request?) => Promise<any>][] = [
  [
    'retryFetch',
    (policy, options) => {
      const send = retryFetch(policy, options);
      return async (url, request = {}) => {
        const outcome = await send(url, request);
        return { status: outcome.status, outcome, stream: () => Readable.fromWeb(outcome.body as any) };
      };
    },
  ],
  [
    'retryAxios',
    (policy, options) => {
      const instance = retryAxios(axios.create({ proxy: false }), policy, options);
      return async (url, { body, streamed, ...request } = {}) => {
        const config = { url, data: body, responseType: streamed ? 'stream' : undefined, ...request };
        const outcome = await instance
          .request(config)
          .catch((error) => (error.response ? error : Promise.reject(error)));
        const { status, data } = outcome.response ?? outcome;
        return { status, outcome, stream: () => (streamed ? data : Readable.from([data])) };
      };
    },
  ],
];

import { once } from 'node:events';
import { request as requestHttp1 } from 'node:http';
import { connect } from 'node:http2';
import { text } from 'node:stream/consumers';
import { All, Controller } from '@nestjs/common';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { RequestDeadlineModule, RequestTimeout } from '../../../lib/server/index.js';
import { waitUntil } from '../../support/wait-until.js';
import { serve } from '../servers.js';

class Http2Adapter extends FastifyAdapter {
  constructor() {
    super({ http2: true });
  }
}

export const TRANSPORTS: [string, any][] = [
  ['Express', ExpressAdapter],
  ['Fastify', FastifyAdapter],
  ['Fastify with HTTP/2', Http2Adapter],
];

/** Starts a server whose `send` returns `{ response, disconnect }`. `disconnect` resolves when the server has seen it. */
export async function startDeadlineServer(Adapter, options, metadata, prepare?) {
  const imports = [RequestDeadlineModule.forRoot(options), ...(metadata.imports ?? [])];
  const server = await serve(Adapter, { ...metadata, imports }, prepare);
  const closedRequestIds = new Set();
  server.app.getHttpServer().on('request', (request, response) => {
    (response.stream ?? request.socket).on('close', () => closedRequestIds.add(request.headers['x-request-id']));
  });
  const send = (path, { method = 'GET', tags = undefined, body = method === 'POST' ? '{}' : undefined }: any = {}) => {
    const id = crypto.randomUUID();
    const headers = {
      'x-request-id': id,
      ...(tags && { 'retry-context': tags }),
      ...(method === 'POST' && { 'content-type': 'application/json' }),
    };
    const { request, response } = (Adapter === Http2Adapter ? sendHttp2 : sendHttp1)(server.url, path, method, headers);
    // With a `body` of null, the test writes the body.
    if (body !== null) request.end(body);
    request.on('error', () => {});
    response.catch(() => {});
    const disconnect = async () => {
      request.destroy();
      await waitUntil(() => closedRequestIds.has(id));
    };
    return { request, response, disconnect };
  };
  return { ...server, send };
}

const openRequests: any[] = [];
/** Registered in each suite, because it must run before the server closes. */
export const destroyRequests = () => openRequests.splice(0).forEach((request) => request.destroy());

function sendHttp1(url, path, method, headers) {
  const request: any = requestHttp1(url + path, { method, headers, agent: false });
  openRequests.push(request);
  const response = once(request, 'response').then(async ([message]) => ({
    status: message.statusCode,
    body: await text(message),
  }));
  return { request, response };
}

function sendHttp2(url, path, method, headers) {
  const session = connect(url).on('error', () => {});
  openRequests.push(session);
  const request: any = session.request({ ':path': path, ':method': method, ...headers });
  const response = once(request, 'response').then(async ([head]) => ({
    status: head[':status'],
    body: await text(request),
  }));
  return { request, response };
}

/** `@RequestTimeout(timeout)`, or no decorator for `undefined`. */
export const OptionalTimeout = (timeout): any => (timeout === undefined ? () => {} : RequestTimeout(timeout));

/** The endpoint of `defineDeadlineTests` as a controller. */
export async function startRestEndpoint(Adapter, handle, { options, classTimeout, methodTimeout, providers }: any) {
  @Controller()
  @OptionalTimeout(classTimeout)
  class TestController {
    @All() @OptionalTimeout(methodTimeout) run() {
      return handle();
    }
  }
  const server = await startDeadlineServer(Adapter, options, { controllers: [TestController], providers });
  return { ...server, call: (init) => server.send('/', init) };
}

import { afterEach, describe, expect, it, jest } from '@jest/globals';
import { All, Catch, Controller, Get, Logger, Res, UseFilters } from '@nestjs/common';
import { APP_FILTER, BaseExceptionFilter } from '@nestjs/core';
import { ExecutionContextHost } from '@nestjs/core/helpers/execution-context-host.js';
import { ClientProxyFactory, MessagePattern, Transport } from '@nestjs/microservices';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { Test } from '@nestjs/testing';
import { lastValueFrom } from 'rxjs';
import {
  CallRejectedError,
  classifyFailure,
  Retryable,
  RetryExceptionFilter,
  RetrySignal,
  RetryTimeoutError,
} from '../../lib/index.js';
import { unusedPort } from '../support/fault-proxy.js';
import { getRejection } from '../support/outcome.js';

const createRejection = () => new CallRejectedError('mail', 'circuit-open', 2100);

@Controller()
class Orders {
  @All('rejected') rejected() {
    throw createRejection();
  }
  @Get('queue-full') queueFull() {
    throw new CallRejectedError('mail', 'queue-full');
  }
  @Get('timed-out') timedOut() {
    throw new RetryTimeoutError('mail', 'attemptTimeout');
  }
  @Get('already-sent') alreadySent(@Res() response) {
    response.send('sent');
    throw createRejection();
  }
  @MessagePattern('rejected') rejectedMessage() {
    throw createRejection();
  }
  @MessagePattern('crashed') crashedMessage() {
    throw new Error('Handler failed');
  }
  @MessagePattern('signal') @Retryable() async signal(@RetrySignal() signal: AbortSignal) {
    return signal.aborted;
  }
}

@Catch()
class CatchAllFilter extends BaseExceptionFilter {}

const GLOBAL_FILTER = { provide: APP_FILTER, useClass: RetryExceptionFilter };
const closeables: any[] = [];

afterEach(async () => {
  jest.restoreAllMocks();
  for (const closeable of closeables.splice(0).reverse()) await closeable.close();
});

describe.each([
  ['Express', ExpressAdapter],
  ['Fastify', FastifyAdapter],
])('on %s', (_platform, Adapter: any) => {
  async function startServer(metadata, prepare: (app) => unknown = () => {}) {
    const module = await Test.createTestingModule({ controllers: [Orders], ...metadata }).compile();
    const app = module.createNestApplication(new Adapter(), { logger: false });
    prepare(app);
    await app.listen(0, '127.0.0.1');
    closeables.push(app);
    const url = await app.getUrl();
    return async (path, method = 'GET') => {
      const response = await fetch(url + path, { method, headers: { connection: 'close' } });
      return { status: response.status, retryAfter: response.headers.get('retry-after'), body: await response.text() };
    };
  }

  @Controller()
  @UseFilters(RetryExceptionFilter)
  class FilteredOrders extends Orders {}

  it.each([
    ['APP_FILTER', { providers: [GLOBAL_FILTER] }, undefined],
    [
      'APP_FILTER after a catch-all',
      { providers: [{ provide: APP_FILTER, useClass: CatchAllFilter }, GLOBAL_FILTER] },
      undefined,
    ],
    ['@UseFilters', { controllers: [FilteredOrders] }, undefined],
    ['useGlobalFilters', {}, (app) => app.useGlobalFilters(new RetryExceptionFilter(app.getHttpAdapter()))],
  ])('answers 503 and 504 through %s, and logs no stack', async (_form, metadata, prepare) => {
    const logError = jest.spyOn(Logger.prototype, 'error');
    const request = await startServer(metadata, prepare);
    const body = JSON.stringify({ statusCode: 503, message: createRejection().message });
    expect(await request('/rejected')).toEqual({ status: 503, retryAfter: '3', body });
    expect(await request('/queue-full')).toMatchObject({ status: 503, retryAfter: null });
    expect(await request('/timed-out')).toMatchObject({ status: 504, retryAfter: null });
    expect(logError).not.toHaveBeenCalled();
  });

  it('sends Retry-After only for idempotent methods', async () => {
    const request = await startServer({ providers: [GLOBAL_FILTER] });
    const expected = { GET: '3', HEAD: '3', PUT: '3', DELETE: '3', POST: null, PATCH: null };
    for (const [method, retryAfter] of Object.entries(expected)) {
      expect({ method, ...(await request('/rejected', method)) }).toMatchObject({ method, status: 503, retryAfter });
    }
  });

  it('does not change a response that has been sent', async () => {
    const request = await startServer({ providers: [GLOBAL_FILTER] });
    expect(await request('/already-sent')).toEqual({ status: 200, retryAfter: null, body: 'sent' });
  });

  it('is optional: Nest alone answers with the same status, and logs each stack', async () => {
    const logError = jest.spyOn(Logger.prototype, 'error');
    const request = await startServer({});
    expect(await request('/rejected')).toMatchObject({ status: 503, retryAfter: null });
    expect(await request('/timed-out')).toMatchObject({ status: 504 });
    expect(logError).toHaveBeenCalledTimes(2);
  });
});

describe('in a microservice', () => {
  async function startMicroservice() {
    const options = { transport: Transport.TCP, options: { host: '127.0.0.1', port: await unusedPort() } } as any;
    const module = await Test.createTestingModule({ controllers: [Orders], providers: [GLOBAL_FILTER] }).compile();
    const app = module.createNestMicroservice({ ...options, logger: false });
    await app.listen();
    const client = ClientProxyFactory.create(options);
    closeables.push(app, client);
    return (pattern) => lastValueFrom(client.send(pattern, { id: 1 }));
  }

  it('reports the status without a stack, and the caller classifies it as it does any failed handler', async () => {
    const logError = jest.spyOn(Logger.prototype, 'error');
    const send = await startMicroservice();
    const error = await getRejection(send('rejected'));
    expect(error).toMatchObject({ status: 'error', details: { statusCode: 503, message: createRejection().message } });
    expect(logError).not.toHaveBeenCalled();
    expect(classifyFailure(error)).toEqual(classifyFailure(await getRejection(send('crashed'))));
  });

  it("passes the attempt's signal to a handler whose only parameter is @RetrySignal()", async () => {
    expect(await (await startMicroservice())('signal')).toBe(false);
  });
});

it("emits Nest's exception event to a WebSocket client", () => {
  const client = { emit: jest.fn() };
  const host = new ExecutionContextHost([client, {}]);
  host.setType('ws');
  new RetryExceptionFilter().catch(createRejection(), host);
  expect(client.emit.mock.calls).toMatchObject([['exception', { status: 'error', details: { statusCode: 503 } }]]);
});

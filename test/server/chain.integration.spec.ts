import { hasSubscribers } from 'node:diagnostics_channel';
import { describe, expect, it } from '@jest/globals';
import { BadGatewayException, Catch, Controller, Get, NotFoundException, Res, UseGuards } from '@nestjs/common';
import { APP_FILTER } from '@nestjs/core';
import axios from 'axios';
import { retryAxios, retryFetch } from '../../lib/http/index.js';
import { RetryControl, RetryModule, RetryService } from '../../lib/index.js';
import { LoadSheddingModule } from '../../lib/server/index.js';
import { createFastPolicy, startServer as startScriptedServer } from '../http/support.js';
import { PLATFORMS, serve } from './servers.js';

const getWithAxios = (url) => {
  const instance = axios.create({ proxy: false });
  retryAxios(instance, createFastPolicy());
  return instance.get(url);
};
const getWithFetch = (url) => retryFetch(createFastPolicy())(url);
const rejectWithBadGateway = (cause?) => Promise.reject(new BadGatewayException('', { cause }));

/** Ways in which a handler propagates the failure of a call. */
const HANDLERS: [string, (url) => Promise<unknown>][] = [
  ['rethrows the error', getWithAxios],
  ['wraps the error', (url) => getWithAxios(url).catch(rejectWithBadGateway)],
  ["uses fetch's last response as the cause", (url) => getWithFetch(url).then(rejectWithBadGateway)],
];

describe.each(PLATFORMS)('retries across services on %s', (_, Adapter) => {
  function startService(
    handle,
    { imports = [LoadSheddingModule.forRoot()], providers = [], guard = () => true }: any = {},
  ) {
    @Controller()
    class RelayController {
      @Get() @UseGuards({ canActivate: guard }) relay(@Res({ passthrough: true }) response) {
        return handle(response);
      }
    }
    return serve(Adapter, { imports, providers, controllers: [RelayController] });
  }

  /** Three services that each make up to four attempts, in front of a fourth that always responds with 503. */
  async function countRequestsToLastService(handler, metadata?) {
    const lastService = await startScriptedServer(503);
    let { url } = lastService;
    for (let level = 0; level < 3; level++) {
      const downstreamUrl = url;
      ({ url } = await startService(() => handler(downstreamUrl), metadata));
    }
    expect((await fetch(url)).status).toBeGreaterThanOrEqual(500);
    return lastService.requests.length;
  }

  it.each(HANDLERS)('sends 4 requests to the last service of a chain if each handler %s', async (_, handler) => {
    expect(await countRequestsToLastService(handler)).toBe(4);
  });

  it('sends 64 without the module', async () => {
    expect(await countRequestsToLastService(getWithAxios, { imports: [RetryModule.forRoot()] })).toBe(64);
  });

  it('marks the response of an asynchronous exception filter', async () => {
    @Catch()
    class EnvelopeFilter {
      async catch(exception, host) {
        await new Promise((resolve) => setTimeout(resolve));
        host.getArgByIndex(1).status(502).send({ name: exception.name });
      }
    }
    const { url } = await startScriptedServer(503);
    const { get } = await startService(() => getWithAxios(url), {
      providers: [{ provide: APP_FILTER, useClass: EnvelopeFilter }],
    });
    const expected = { status: 502, body: '{"name":"AxiosError"}', headers: { 'x-should-retry': 'false' } };
    expect(await get('/')).toMatchObject(expected);
  });

  it('marks a give-up in a guard', async () => {
    const { url } = await startScriptedServer(503);
    const { get } = await startService(() => {}, { guard: () => getWithAxios(url) });
    expect(await get('/')).toMatchObject({ status: 500, headers: { 'x-should-retry': 'false' } });
  });

  it.each<[string, (url, response) => Promise<unknown>, number, string?]>([
    ['an error that no policy saw', () => Promise.reject(new Error('bug')), 500],
    ['an exception without a cause', (url) => getWithAxios(url).catch(() => rejectWithBadGateway()), 502],
    [
      'a status that the handler sets',
      (url, response) => getWithAxios(url).catch(() => void response.status(503)),
      503,
    ],
    ['a give-up that the handler recovers from', (url) => getWithAxios(url).catch(() => 'fallback'), 200],
    [
      'a client error',
      (url) => getWithAxios(url).catch((cause) => Promise.reject(new NotFoundException('', { cause }))),
      404,
    ],
    [
      "the handler's own header",
      (url, response) => response.header('x-should-retry', 'true') && getWithAxios(url),
      500,
      'true',
    ],
  ])('does not mark %s', async (...[, handler, status, header]) => {
    const { url } = await startScriptedServer(503);
    const { get } = await startService((response) => handler(url, response));
    const response = await get('/');
    expect([response.status, response.headers['x-should-retry']]).toEqual([status, header]);
  });

  it("does not mark one request for another's give-up", async () => {
    const { url } = await startScriptedServer(503);
    let failOther;
    const { get } = await startService(async () => {
      if (!failOther) return new Promise((_, reject) => (failOther = reject));
      // The other request fails in the same event loop iteration as this give-up.
      return getWithAxios(url).catch(() => failOther(new Error('bug')));
    });
    const responses = await Promise.all([get('/'), get('/')]);
    const marks = Object.fromEntries(responses.map(({ status, headers }) => [status, headers['x-should-retry']]));
    expect(marks).toStrictEqual({ 200: undefined, 500: undefined });
  });

  it.each([new Error('shared'), 'shared'])(
    'marks %p only in the request whose call exhausted its retries',
    async (error) => {
      const handlers = [() => createFastPolicy().execute(() => Promise.reject(error)), () => Promise.reject(error)];
      const { get } = await startService(() => handlers.shift()!());
      const responses = [await get('/'), await get('/')];
      expect(responses.map(({ headers }) => headers['x-should-retry'])).toEqual(['false', undefined]);
    },
  );

  it.each([{}, { maxAttempts: 1 }])('marks a give-up inside an outer policy with %j', async (options) => {
    const { url } = await startScriptedServer(503);
    const { get } = await startService(() => createFastPolicy(options).execute(() => getWithAxios(url)));
    expect(await get('/')).toMatchObject({ status: 500, headers: { 'x-should-retry': 'false' } });
  });

  it('does not mark a call that a policy rejected, or that a shutdown ended', async () => {
    const { url } = await startScriptedServer(503);
    const imports = [RetryModule.forRoot({ policies: { below: {} } }), LoadSheddingModule.forRoot()];
    const call = (retry) =>
      retryFetch(app.get(RetryService).policy('below'))(url, { retry }).then(rejectWithBadGateway);
    let handle;
    const { app, get } = await startService(() => handle(), { imports });
    app.get(RetryControl).apply({ blockedFeatures: ['sync'] });

    handle = () => call({ feature: 'sync' });
    const rejected = await get('/');
    handle = () => call({ onRetry: () => app.get(RetryService).shutdown() });
    const ended = await get('/');
    expect([rejected.status, ended.status]).toEqual([503, 502]);
    for (const { headers } of [rejected, ended]) expect(headers).not.toHaveProperty('x-should-retry');
  });

  it('does not subscribe to the diagnostics channel of events', async () => {
    await startService(() => {});
    expect(hasSubscribers('nestjs-safe-retry')).toBe(false);
  });
});

import { describe, expect, it } from '@jest/globals';
import { Catch, Injectable } from '@nestjs/common';
import { APP_FILTER, APP_GUARD, HttpAdapterHost } from '@nestjs/core';
import { classifyFailure, RetryModule } from '../../../lib/index.js';
import { LoadSheddingModule } from '../../../lib/server/index.js';
import { PLATFORMS } from '../servers.js';
import { BACKGROUND, RETRY, startTestServer } from './test-server.js';

describe.each(PLATFORMS)('shedding by requests in flight on %s', (_, Adapter) => {
  it.each([1, 2, 10, '10'])('admits exactly %p, and sheds the next before its handler', async (maxConcurrent) => {
    const { holdRequests, get, getStatus, controller, events } = await startTestServer(Adapter, { maxConcurrent });
    const { responses } = await holdRequests(Number(maxConcurrent));

    const shed = await get('/plain', undefined, { method: 'POST' });
    expect(shed.status).toBe(503);
    expect(classifyFailure({ response: shed }).kind).toBe('throttled');
    expect(controller.callCount).toBe(0);
    expect(events).toEqual([{ type: 'shed', priority: 'normal', cause: 'in-flight' }]);
    expect(await getStatus('/checkout', RETRY)).toBe(200);
    expect(await getStatus('/health', BACKGROUND)).toBe(200);

    for (const release of controller.releaseCallbacks) release();
    for (const response of await Promise.all(responses)) expect(response?.status).toBe(200);
    expect(await getStatus('/plain', BACKGROUND)).toBe(200);
  });

  it.each([
    [10, 6, [200, 200, 200, 200]],
    [10, 7, [503, 503, 200, 200]],
    [10, 8, [503, 503, 503, 200]],
    [10, 10, [503, 503, 503, 503]],
    [2, 1, [503, 503, 503, 200]],
    [1, 0, [200, 200, 200, 200]],
    [undefined, 50, [200, 200, 200, 200]],
  ])(
    'sheds background, then retries, then normal: limit %p, %p in flight',
    async (maxConcurrent, inFlightCount, expected) => {
      const { holdRequests, getStatus } = await startTestServer(Adapter, { maxConcurrent });
      await holdRequests(inFlightCount);
      const background = [await getStatus('/report'), await getStatus('/plain', BACKGROUND)];
      expect([...background, await getStatus('/plain', RETRY), await getStatus('/plain')]).toEqual(expected);
    },
  );

  it("takes a method's decorator over its controller's, and distinguishes inherited routes", async () => {
    const { holdRequests, getStatus } = await startTestServer(Adapter, { maxConcurrent: 1 });
    await holdRequests(1);
    const paths = ['/archive', '/archive/urgent', '/orders', '/orders/export'];
    expect(await Promise.all(paths.map((path) => getStatus(path)))).toEqual([503, 200, 200, 503]);
  });

  it("sheds before the application's guards, and through its filters", async () => {
    let guardCallCount = 0;
    @Catch()
    @Injectable()
    class EnvelopeFilter {
      constructor(private readonly host: HttpAdapterHost) {}
      catch(exception, host) {
        this.host.httpAdapter.reply(host.getArgByIndex(1), { name: exception.name }, exception.status ?? 500);
      }
    }
    const providers = [
      { provide: APP_GUARD, useValue: { canActivate: () => ++guardCallCount > 0 } },
      { provide: APP_FILTER, useClass: EnvelopeFilter },
    ];
    const { holdRequests, get } = await startTestServer(Adapter, { maxConcurrent: 1 }, { providers });
    expect(await get('/broken')).toMatchObject({ status: 500, body: '{"name":"Error"}' });
    await holdRequests(1);
    expect(await get('/plain')).toMatchObject({
      status: 503,
      body: '{"name":"ServiceUnavailableException"}',
      headers: { 'retry-after': expect.stringMatching(/^[12]$/) },
    });
    expect(guardCallCount).toBe(2);
  });

  it('takes its options from a factory, beside RetryModule', async () => {
    const shedding = LoadSheddingModule.forRootAsync({ useFactory: async () => ({ maxConcurrent: ' 1 ' }) });
    const { holdRequests, getStatus } = await startTestServer(Adapter, undefined, {
      imports: [RetryModule.forRoot(), shedding],
    });
    await holdRequests(1);
    expect(await getStatus('/plain')).toBe(503);
  });
});

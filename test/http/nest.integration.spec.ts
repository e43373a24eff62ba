import { describe, expect, it } from '@jest/globals';
import { HttpModule, HttpService } from '@nestjs/axios';
import { Controller, Get, Injectable, UseGuards } from '@nestjs/common';
import { firstValueFrom } from 'rxjs';
import { retryAxios, retryFetch } from '../../lib/http/index.js';
import { getGiveUpInfo, RetryModule, RetryPolicy, RetryService } from '../../lib/index.js';
import { compileModule, startApplication } from '../support/applications.js';
import { useEvents, captureWarnings } from '../support/logs.js';
import { getRejection } from '../support/outcome.js';
import { advanceTime, useFakeTimers } from '../support/time.js';
import { waitUntil } from '../support/wait-until.js';
import { CLIENTS, resetConnection, neverRespond, startServer } from './support.js';

// This CommonJS package requires Nest's ES modules, which jest can do only after they are evaluated.
const { ThrottlerGuard, ThrottlerModule } = await import('@nestjs/throttler');

const events = useEvents();

@Injectable()
class Api {
  readonly fetch;

  constructor(
    readonly http: HttpService,
    retry: RetryService,
  ) {
    retryAxios(http, retry.policy('api'));
    this.fetch = retryFetch(retry.policy('api'));
  }
}

async function startApi(policy = {}) {
  const app = await startApplication({
    imports: [
      HttpModule.register({ proxy: false }),
      RetryModule.forRootAsync({ useFactory: async () => ({ policies: { api: { initialDelay: 1, ...policy } } }) }),
    ],
    providers: [Api],
  });
  return { app, api: app.get(Api) };
}

describe('in a Nest application', () => {
  it('retries HttpService requests that reuse one config object', async () => {
    const { url } = await startServer(503, 200, resetConnection, 200);
    const { api } = await startApi();
    const config = Object.freeze({ signal: new AbortController().signal });
    for (let call = 0; call < 2; call++) {
      expect(await firstValueFrom(api.http.get(url, config))).toMatchObject({ data: 'status 200' });
    }
  });

  it('aborts the call on unsubscribe during backoff', async () => {
    const { api } = await startApi({ initialDelay: '30s' });
    const subscription = api.http.get((await startServer(503)).url).subscribe();
    await waitUntil(() => events('retry').length);
    subscription.unsubscribe();
    expect(events('give-up')).toMatchObject([{ reason: 'aborted', attempts: 1 }]);
  });

  it('resolves with the last response when the application closes during backoff', async () => {
    const { app, api } = await startApi({ initialDelay: '30s' });
    const call = api.fetch((await startServer(503)).url);
    await waitUntil(() => events('retry').length);
    await app.close();
    expect([getGiveUpInfo(await call)?.reason, await (await call).text()]).toEqual(['shutdown', 'status 503']);
  });

  it('does not log the URL or headers of a request', async () => {
    const { url } = await startServer(503, resetConnection, 503, resetConnection);
    const { api } = await startApi({ maxAttempts: 2 });
    const headers = { authorization: 'MARKER' };
    const lines = await captureWarnings(async () => {
      await getRejection(api.fetch(`${url}/MARKER?q=MARKER`, { headers }));
      await getRejection(firstValueFrom(api.http.get(`${url.replace('//', '//MARKER:MARKER@')}/MARKER`, { headers })));
    });
    expect(lines).toHaveLength(4);
    expect(lines.join()).not.toMatch(/MARKER|127\.0/);
  });
});

describe('with fake timers', () => {
  useFakeTimers();

  it('uses a new signal for each attempt of HttpService', async () => {
    const { url, requests } = await startServer(neverRespond, 200);
    const { api } = await startApi({ attemptTimeout: 200 });
    const call = firstValueFrom(api.http.get(url));
    await waitUntil(() => requests.length);
    await advanceTime(202);
    expect(await call).toMatchObject({ status: 200 });
  });

  describe.each([
    ['the default throttler', undefined],
    ['a named throttler', 'burst'],
  ])('against @nestjs/throttler with %s', (_, name) => {
    async function startThrottledServer() {
      @Controller()
      @UseGuards(ThrottlerGuard)
      class ThrottledController {
        @Get() get() {
          return 'ok';
        }
      }
      const imports = [ThrottlerModule.forRoot([{ name, ttl: 3000, limit: 1 }])];
      const app = (await compileModule({ imports, controllers: [ThrottledController] })).createNestApplication();
      await app.listen(0, '127.0.0.1');
      return { url: await app.getUrl(), [Symbol.asyncDispose]: () => app.close() };
    }

    it.each(CLIENTS)('%s waits for the Retry-After delay', async (_, client) => {
      await using server = await startThrottledServer();
      const { url } = server;
      const send = client(new RetryPolicy({ initialDelay: 1 }));
      await send(url);
      const call = send(url);
      await waitUntil(() => events('retry').length);
      const [{ delay }] = events('retry');
      await advanceTime(delay);
      expect((await call).status).toBe(200);
      expect(events('retry')).toMatchObject([{ kind: 'throttled', retryAfter: 3000 }]);
    });
  });
});

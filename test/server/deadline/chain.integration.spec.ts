import { afterEach, describe, expect, it } from '@jest/globals';
import { retryFetch } from '../../../lib/http/index.js';
import { RetryPolicy } from '../../../lib/index.js';
import { startServer } from '../../http/support.js';
import { advanceTime, useFakeTimers } from '../../support/time.js';
import { waitUntil } from '../../support/wait-until.js';
import { PLATFORMS } from '../servers.js';
import { destroyRequests, startRestEndpoint } from './endpoints.js';

describe.each(PLATFORMS)('a chain of three services on %s', (_, Adapter) => {
  useFakeTimers();
  afterEach(destroyRequests);

  /** Each service calls the next with up to 4 attempts, 1 s apart. The dependency of the third is down. */
  async function startChain(method, firstOptions?, idempotent = true) {
    const dependency = await startServer((response) => response.writeHead(503, { 'retry-after': '0' }).end());
    const state = { attemptCount: 0, retryCount: 0, runningHandlerCount: 0 };
    let service: any = dependency;
    for (const options of [undefined, undefined, firstOptions]) {
      const { url } = service;
      const onRetry = () => void state.retryCount++;
      const policy = new RetryPolicy({
        initialDelay: 1000,
        maxDelay: 1000,
        jitter: 'none',
        budget: false,
        onRetry,
        ...(method === 'POST' && { idempotent }),
      });
      const countingFetch: typeof fetch = (...args) => (state.attemptCount++, fetch(...args));
      const send = retryFetch(policy, { client: { name: 'service', version: '1' }, fetch: countingFetch });
      const handle = async () => {
        state.runningHandlerCount++;
        const response = await send(url, { method }).finally(() => state.runningHandlerCount--);
        if (!response.ok) throw new Error(`The next service responded with ${response.status}`);
      };
      service = await startRestEndpoint(Adapter, handle, { options });
    }
    /** The fake clock is stopped while the handlers end, so they end without any retry delay elapsing. */
    const expectNoFurtherAttempts = async (expectedCount) => {
      await waitUntil(() => state.runningHandlerCount === 0);
      await advanceTime(60_000);
      expect(state.attemptCount).toBe(expectedCount);
    };
    const waitForRetry = (count) => waitUntil(() => state.retryCount === count);
    return { call: service.call, dependency, waitForRetry, expectNoFurtherAttempts };
  }

  it.each([
    ['GET', { timeout: 1500 }, undefined],
    ['POST', { timeout: 1500 }, undefined],
    ['GET', undefined, 'timeout=1500'],
    ['POST', undefined, 'timeout=1500'],
  ])(
    'starts no attempt after the deadline of an idempotent %s, with %j and the tags %p',
    async (method, options, tags) => {
      const { call, dependency, waitForRetry, expectNoFurtherAttempts } = await startChain(method, options);
      const { response } = call({ method, tags });
      await waitForRetry(1);
      await advanceTime(1000);
      await waitForRetry(2);
      await advanceTime(500);
      expect((await response).status).toBe(504);
      await expectNoFurtherAttempts(4);
      expect(dependency.getSentHeaders('retry-context')).toEqual([
        expect.stringContaining('timeout=1500'),
        expect.stringContaining('timeout=500'),
      ]);
    },
  );

  it('lets the services behind a running write finish it after the deadline', async () => {
    const { call, dependency, waitForRetry } = await startChain('POST', { timeout: 1500 }, false);
    const { response } = call({ method: 'POST' });
    for (const retryCount of [1, 2, 3]) {
      await waitForRetry(retryCount);
      await advanceTime(1000);
    }
    expect((await response).status).toBe(504);
    await waitUntil(() => dependency.requests.length === 4);
    expect(dependency.getSentHeaders('retry-context').join()).not.toContain('timeout');
  });

  it('sends the deadline with a GET inside a call that is not idempotent, until that call has had an effect', async () => {
    const dependency = await startServer((response) => response.end());
    const send = retryFetch(new RetryPolicy(), { client: { name: 'service', version: '1' } });
    const sendInTurn = async () => {
      for (const method of ['GET', 'POST', 'GET']) await send(dependency.url, { method });
    };
    const handler = () => new RetryPolicy().execute(sendInTurn);
    const { call } = await startRestEndpoint(Adapter, handler, { options: { timeout: 15_000 } });
    await call({ method: 'POST' }).response;
    const hasTimeout = dependency.getSentHeaders('retry-context').map((header) => header.includes('timeout'));
    expect(hasTimeout).toEqual([true, false, false]);
  });

  it('does not send the deadline with an idempotent step of a running write', async () => {
    const dependency = await startServer((response) => response.end());
    const send = retryFetch(new RetryPolicy(), { client: { name: 'service', version: '1' } });
    const write = () => new RetryPolicy().execute(() => send(dependency.url, { method: 'PUT' }).then(() => undefined));
    const { call } = await startRestEndpoint(Adapter, write, { options: { timeout: 1500 } });
    await call({ method: 'POST' }).response;
    expect(dependency.getSentHeaders('retry-context')).toEqual([expect.not.stringContaining('timeout')]);
  });

  it('starts no attempt after the client of a GET disconnects', async () => {
    const { call, waitForRetry, expectNoFurtherAttempts } = await startChain('GET');
    const { disconnect } = call();
    await waitForRetry(1);
    await disconnect();
    await expectNoFurtherAttempts(3);
  });
});

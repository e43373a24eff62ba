import { expect, it } from '@jest/globals';
import * as fc from 'fast-check';
import { AsyncResource } from 'node:async_hooks';
import { channel } from 'node:diagnostics_channel';
import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import { Retryable, runDetached } from '../../../lib/index.js';
import {
  CLIENTS,
  collectGarbage,
  countAttempts,
  createPolicy,
  createRefusedError,
  runCall,
  startStatusServer,
} from './support.js';

const requestArbitrary = fc.record({
  method: fc.constantFrom('GET', 'PUT', 'POST', 'PATCH'),
  status: fc.constantFrom(200, 404, 429, 500),
  isDetached: fc.boolean(),
  yieldsFirst: fc.boolean(),
});
const callsArbitrary = fc.array(fc.array(requestArbitrary, { maxLength: 3 }), { minLength: 6, maxLength: 10 });

const isEffect = ({ method, status, isDetached }) =>
  !isDetached && ['POST', 'PATCH'].includes(method) && [200, 500].includes(status);

it.each(CLIENTS)(
  'retries exactly the concurrent calls that had no effect, with %s',
  async (_name, protocol, create) => {
    const send = create((await startStatusServer(protocol)).url);
    const sendRequest = async ({ method, status, isDetached, yieldsFirst }) => {
      if (yieldsFirst) await yieldToEventLoop();
      await (isDetached ? runDetached(() => send(method, `/${status}`)) : send(method, `/${status}`));
    };
    const sendAndFail = async (requests) => {
      await Promise.all(requests.map(sendRequest));
      throw createRefusedError();
    };
    const property = fc.asyncProperty(callsArbitrary, async (calls) => {
      const counts = calls.map((requests) => countAttempts(() => sendAndFail(requests), { maxAttempts: 2 }));
      expect(await Promise.all(counts)).toEqual(calls.map((requests) => (requests.some(isEffect) ? 1 : 2)));
    });
    await fc.assert(property, { seed: 20_270_108, numRuns: 4 });
  },
);

it("attributes a request that an older undici pool starts in another context to its handler's attempt", async () => {
  const attemptCount = await countAttempts(() => {
    const request = { method: 'POST', headers: [], [Symbol('handler')]: new AsyncResource('UNDICI_REQUEST') };
    runDetached(() => channel('undici:request:create').publish({ request }));
    throw createRefusedError();
  });
  expect(attemptCount).toBe(1);
});

it('uses bounded memory for a million requests in one attempt', async () => {
  const [created, responded] = ['undici:request:create', 'undici:request:headers'].map(channel);
  const response = { statusCode: 201, headers: [] };
  const publishRequests = (count) => {
    for (let index = 0; index < count; index++) {
      const request = { method: index % 100 === 0 ? 'POST' : 'GET', headers: [] };
      created!.publish({ request });
      responded!.publish({ request, response });
    }
  };
  let growthBytes = NaN;
  const { giveUp } = await runCall(async () => {
    await collectGarbage();
    const bytesBefore = process.memoryUsage().heapUsed;
    for (let batch = 0; batch < 100; batch++) await yieldToEventLoop(publishRequests(10_000));
    await collectGarbage();
    growthBytes = process.memoryUsage().heapUsed - bytesBefore;
    throw createRefusedError();
  });
  expect(giveUp.evidence).toBe('POST sent, 201');
  // One record for each request would take more than 50 MB.
  expect(growthBytes).toBeLessThan(15_000_000);
}, 120_000);

it.each(CLIENTS)(
  "does not keep a call's arguments alive through a pooled connection of %s",
  async (_name, protocol, create) => {
    const { url, server } = await startStatusServer(protocol);
    const send = create(url);
    const sockets: any[] = [];
    server.on('connection', (socket) => sockets.push(socket));
    class Service {
      @Retryable(createPolicy({ attemptTimeout: '1m' }))
      async save(_order) {
        await send('POST', '/201');
      }
    }
    const reference = new WeakRef({ id: 1 });
    await new Service().save(reference.deref());
    await collectGarbage();
    expect(sockets.map(({ destroyed }) => destroyed)).toEqual([false]);
    expect(reference.deref()).toBeUndefined();
  },
);

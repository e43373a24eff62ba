import { BadGatewayException } from '@nestjs/common';
import { describe, expect, it } from '@jest/globals';
import { Readable } from 'node:stream';
import { getGiveUpInfo, Retryable } from '../../lib/index.js';
import { getRejection } from '../support/outcome.js';
import { CLIENTS, resetConnection, createFastPolicy, reply, startServer, getClosedPortUrl } from './support.js';

const POST = { method: 'POST', body: 'order' };

/** Calls `send` inside two nested `@Retryable` methods. The inner method throws for a status of 400 or above. */
function callThroughNestedMethods(send, options = {}, wrap = (cause) => new Error('failed', { cause })) {
  class Orders {
    @Retryable({ initialDelay: 1, maxAttempts: 3, ...options })
    async outer() {
      await this.inner();
    }

    @Retryable({ initialDelay: 1, maxAttempts: 3, ...options })
    async inner() {
      const { status, outcome } = await send();
      if (status >= 400) throw wrap(outcome);
    }
  }
  return getRejection(new Orders().outer());
}

describe.each(CLIENTS)('nested @Retryable methods that call %s', (name, client) => {
  describe.each([false, true])('(retryNested: %p)', (retryNested) => {
    it.each([
      ['a connection reset', resetConnection],
      ['500', 500],
      ['a 503 without Retry-After', 503],
      ["Nest's 408", reply(408, {}, { statusCode: 408 })],
      ['500 with x-should-retry: false', reply(500, { 'x-should-retry': 'false' })],
      ['exhausted quota', reply(429, {}, { error: { code: 'insufficient_quota' } })],
    ])('send a POST once after %s', async (_, step) => {
      const { url, requests } = await startServer(step);
      await callThroughNestedMethods(() => client(createFastPolicy())(url, POST), { retryNested });
      expect(requests).toHaveLength(1);
    });

    it('send a POST once when its redirect target refuses the connection or returns 429', async () => {
      for (const location of [await getClosedPortUrl(), (await startServer(429)).url]) {
        const { url, requests } = await startServer(reply(303, { location }));
        await callThroughNestedMethods(() => client(createFastPolicy())(url, POST), { retryNested });
        expect(requests).toHaveLength(1);
      }
    });

    it('do not create a new idempotency key after an ambiguous attempt of a POST', async () => {
      const { url, getSentHeaders } = await startServer(resetConnection, 429);
      const send = client(createFastPolicy(), { idempotencyKey: true });
      const error = await callThroughNestedMethods(() => send(url, POST), { retryNested });
      expect(getSentHeaders('idempotency-key')).toEqual(Array(4).fill(getSentHeaders('idempotency-key')[0]));
      expect([getGiveUpInfo(error)?.kind, getGiveUpInfo(error.cause)?.kind]).toEqual(['ambiguous', 'ambiguous']);
    });
  });

  it('do not resend a stream that an earlier call consumed', async () => {
    const generator = (async function* () {
      yield Buffer.from('file');
    })();
    for (const body of [Readable.from([Buffer.from('file')]), ...(name === 'retryFetch' ? [generator] : [])]) {
      const { url, requests } = await startServer(503, 200);
      const error = await callThroughNestedMethods(() => client(createFastPolicy())(url, { method: 'PUT', body }));
      expect([error.message, requests.length]).toEqual([expect.stringContaining('has been sent already'), 1]);
    }
  });

  it('send a POST once when its 500 is wrapped in a Nest exception', async () => {
    const { url, requests } = await startServer(500);
    const wrap = (cause) => new BadGatewayException('failed', { cause });
    await callThroughNestedMethods(() => client(createFastPolicy())(url, POST), {}, wrap);
    expect(requests).toHaveLength(1);
  });

  it.each([
    ['a GET after 503', {}, 503],
    ['a POST after 429', POST, 429],
  ])('send %s 3 times, and 27 with retryNested', async (_, request, status) => {
    const { url, requests } = await startServer(status);
    const send = () => client(createFastPolicy({ maxAttempts: 3 }))(url, request);
    await callThroughNestedMethods(send);
    expect(requests.splice(0)).toHaveLength(3);
    await callThroughNestedMethods(send, { retryNested: true });
    expect(requests).toHaveLength(27);
  });
});

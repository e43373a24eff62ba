import { describe, expect, it } from '@jest/globals';
import { getGiveUpInfo } from '../../../lib/index.js';
import { CLIENTS, reply, resetConnection, startServer } from '../../http/support.js';
import { countAttempts, createPolicy, throwAfter } from './support.js';

describe.each(CLIENTS)('a keyed POST of %s', (_name, createClient) => {
  const post = (url, options = {}) =>
    createClient(createPolicy(options), { idempotencyKey: true })(url, { method: 'POST', body: 'order' });

  it.each([
    ['a lost response', resetConnection],
    ['a 502', 502],
  ])('retries a 409 after %s with the same unquoted key', async (_title, firstStep) => {
    const { url, getSentHeaders } = await startServer(firstStep, 409, 409, 201);
    expect((await post(url)).status).toBe(201);
    const keys = getSentHeaders('idempotency-key');
    expect(keys).toEqual(Array(4).fill(keys[0]));
    expect(keys[0]).toMatch(/^[\da-f-]{36}$/);
  });

  it('ends as ambiguous if the first attempt stays in progress', async () => {
    const { status, outcome } = await post((await startServer(resetConnection, 409)).url);
    expect(status).toBe(409);
    expect(getGiveUpInfo(outcome)).toMatchObject({ kind: 'ambiguous', reason: 'max-attempts', attempts: 4 });
  });

  it("honours the 409's Retry-After delay", async () => {
    const { url } = await startServer(resetConnection, reply(409, { 'retry-after': '7200' }));
    expect(getGiveUpInfo((await post(url)).outcome)).toMatchObject({ kind: 'ambiguous', reason: 'max-retry-after' });
  });

  it.each([[[409]], [[429, 409]]])('returns a 409 as a conflict if nothing was applied: %j', async (steps) => {
    const { url, requests } = await startServer(...steps);
    expect((await post(url)).status).toBe(409);
    expect(requests).toHaveLength(steps.length);
  });

  it.each([409, 429, 500])('takes a replayed %i as final', async (status) => {
    const { url, requests } = await startServer(resetConnection, reply(status, { 'Idempotent-Replayed': 'True' }));
    expect((await post(url)).status).toBe(status);
    expect(requests).toHaveLength(2);
  });

  it.each([409, 429])('is not sent with a new key by an outer policy after a lost response and %i', async (status) => {
    const { url } = await startServer(resetConnection, status);
    expect(await countAttempts(() => throwAfter(post(url)), { retryNested: true })).toBe(1);
  });
});

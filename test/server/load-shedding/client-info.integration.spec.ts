import { describe, expect, it } from '@jest/globals';
import { PLATFORMS } from '../servers.js';
import { BACKGROUND, startTestServer } from './test-server.js';

describe.each(PLATFORMS)('tags on %s', (_, Adapter) => {
  const untagged = { priority: 'normal', attempt: 1, failures: 0, trusted: false };

  it('reach the handler', async () => {
    const { get } = await startTestServer(Adapter);
    const tags = 'client="shop", version="1.4.2", feature="sync", priority=background, attempt=2, failures=7';
    expect(JSON.parse((await get('/client-info', tags)).body)).toEqual({
      ...{ client: 'shop', version: '1.4.2', feature: 'sync' },
      ...{ priority: 'background', attempt: 2, failures: 7, trusted: false },
    });
  });

  it.each([undefined, '"', `${BACKGROUND}, client="${'x'.repeat(8000)}"`])(
    'are ignored if malformed: %#',
    async (tags) => {
      const { get } = await startTestServer(Adapter, { trust: () => true });
      expect(JSON.parse((await get('/client-info', tags)).body)).toEqual(untagged);
    },
  );

  it('raise a priority only if the request is trusted, and lower it always', async () => {
    const { holdRequests, getStatus } = await startTestServer(Adapter, {
      maxConcurrent: 1,
      trust: ({ headers }: any) => headers.key === 'internal',
    });
    await holdRequests(1);
    expect(await getStatus('/plain', 'priority=critical')).toBe(503);
    expect(await getStatus('/plain', 'priority=critical', { headers: { key: 'internal' } })).toBe(200);
    expect(await getStatus('/checkout', 'priority=normal')).toBe(200);
    expect(await getStatus('/checkout', BACKGROUND)).toBe(503);
  });

  it.each([
    ['throws', () => JSON.parse('{'), 1],
    ['returns a promise', () => Promise.resolve(true), 1],
    ['returns text', () => 'false', 0],
  ])('are not trusted if trust %s', async (_, trust, faultCount) => {
    const { get, events } = await startTestServer(Adapter, { trust });
    expect(JSON.parse((await get('/client-info', 'priority=critical')).body)).toEqual(untagged);
    expect(events).toEqual(Array(faultCount).fill(expect.objectContaining({ type: 'fault', source: 'trust' })));
  });
});

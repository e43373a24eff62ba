import { describe, expect, it } from '@jest/globals';
import semver from 'semver';
import { PLATFORMS } from '../servers.js';
import { startTestServer } from './test-server.js';

describe.each(PLATFORMS)('decide on %s', (_, Adapter) => {
  const formatVersionTags = (version) => `client="shop-app", version="${version}"`;

  it('handles ranges of faulty old versions, as in the manual', async () => {
    const decide = ({ client, version = '', feature }, { wouldShed }) => {
      if (client !== 'shop-app') return undefined;
      if (semver.satisfies(version, '<1.2.0')) return 'admit';
      if (semver.satisfies(version, '>=1.4.0 <1.4.3') && feature === 'sync') {
        return { action: 'shed', retryAfter: '10m', directive: { blockedFeatures: ['sync'], ttl: '10m' } };
      }
      return wouldShed ? { directive: { delayFactor: 4, ttl: '1m' } } : undefined;
    };
    const { holdRequests, get, getStatus, events } = await startTestServer(Adapter, { maxConcurrent: 1, decide });

    const faulty = await get('/plain', `${formatVersionTags('1.4.2')}, feature="sync"`);
    expect(faulty).toMatchObject({ status: 503, headers: { 'retry-control': expect.stringContaining('"sync"') } });
    expect(Number(faulty.headers['retry-after'])).toBeGreaterThanOrEqual(600);
    expect(events).toEqual([{ type: 'shed', priority: 'normal', cause: 'decide' }]);
    expect(await getStatus('/health', `${formatVersionTags('1.4.2')}, feature="sync"`)).toBe(200);
    for (const version of ['1.4.3', '1.10.0', 'nightly']) {
      expect(await getStatus('/plain', `${formatVersionTags(version)}, feature="sync"`)).toBe(200);
    }

    await holdRequests(1);
    expect(await getStatus('/plain', formatVersionTags('1.1.9'))).toBe(200);
    expect(await get('/plain', formatVersionTags('1.4.3'))).toMatchObject({
      status: 503,
      headers: { 'retry-control': expect.stringContaining('4') },
    });
  });

  it('sends a directive with an admitted request too', async () => {
    const { get } = await startTestServer(Adapter, { decide: () => ({ directive: { maxAttempts: 2 } }) });
    expect(await get('/plain')).toMatchObject({ status: 200, headers: { 'retry-control': expect.any(String) } });
  });

  it.each([
    ['throws', () => JSON.parse('{')],
    ['rejects', () => Promise.reject(new Error('late'))],
    ['returns true', () => true],
    ['returns an invalid directive', () => ({ action: 'admit', directive: { delayFactor: 0.1 } })],
  ])('is ignored if it %s', async (_, decide) => {
    const { holdRequests, getStatus, events } = await startTestServer(Adapter, { maxConcurrent: 1, decide });
    await holdRequests(1);
    expect(await getStatus('/plain')).toBe(503);
    expect(events[0]).toMatchObject({ type: 'fault', policy: 'LoadSheddingModule', source: 'decide' });
  });
});

import { describe, expect, it } from '@jest/globals';
import { useSeededJitter } from '../../support/time.js';
import { PLATFORMS } from '../servers.js';
import { startTestServer } from './test-server.js';

describe.each(PLATFORMS)('Retry-After on %s', (_, Adapter) => {
  useSeededJitter();

  async function collectRetryAfterValues(get, path) {
    const values = new Set<string>();
    for (let index = 0; index < 30; index++) values.add((await get(path)).headers['retry-after']);
    return [...values].sort();
  }

  it.each([
    [undefined, ['1', '2']],
    [300, ['1', '2']],
    ['8s', ['10', '8', '9']],
  ])('is jittered upward from a retryAfter of %p', async (retryAfter, expected) => {
    const { get } = await startTestServer(Adapter, { retryAfter, decide: () => 'shed' });
    expect(await collectRetryAfterValues(get, '/plain')).toEqual(expected);
  });

  it.each([
    ['/throttled?retryAfter=8', ['10', '8', '9']],
    ['/throttled-raw', ['10', '8', '9']],
    ['/throttled?retryAfter=59', ['59', '60']],
    ['/throttled?retryAfter=0', ['0']],
    ['/throttled?retryAfter=soon', ['soon']],
  ])('is jittered upward when the application sends it: %s', async (path, expected) => {
    expect(await collectRetryAfterValues((await startTestServer(Adapter)).get, path)).toEqual(expected);
  });

  it('stays a date', async () => {
    const date = new Date(Date.now() + 400_000).toUTCString();
    const offsets = (
      await collectRetryAfterValues((await startTestServer(Adapter)).get, `/throttled?retryAfter=${date}`)
    ).map((value) => Date.parse(value) - Date.parse(date));
    expect(Math.min(...offsets)).toBeGreaterThanOrEqual(0);
    expect(Math.max(...offsets)).toBeLessThanOrEqual(102_000);
    expect(offsets.length).toBeGreaterThan(10);
  });
});

import { describe, expect, it } from '@jest/globals';
import { waitUntil } from './wait-until.js';

describe('waitUntil', () => {
  it('returns the first truthy result, and polls again after an error', async () => {
    const results = [() => expect(1).toBe(2), () => undefined, async () => false, async () => 'ready'];
    expect(await waitUntil(() => results.shift()!())).toBe('ready');
  });

  it.each([
    ['stays false', () => false, /timed out after 20 ms on: \(\) ?=> ?false\nIt last returned false/],
    ['keeps throwing', () => Promise.reject(new Error('not ready')), /It last threw: not ready/],
    ['never settles', () => new Promise(() => {}), /did not settle/],
  ])('rejects if the condition %s', async (_name, condition, message) => {
    await expect(waitUntil(condition, 20)).rejects.toThrow(message);
  });
});

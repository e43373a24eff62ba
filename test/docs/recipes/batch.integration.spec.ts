import { expect, it } from '@jest/globals';
import { createHttpError } from '../../support/failures.js';
import { advanceTime, sleep, trackPromise, useFakeTimers, useSeededJitter } from '../../support/time.js';
import { loadRecipe, startRecipeApplication } from './load-recipe.js';

const { Indexer, SearchApi } = await loadRecipe('a-batch-of-5000-calls');
const ids = Array.from({ length: 5000 }, (_, id) => id);
useFakeTimers();
useSeededJitter();

/** A `put` takes 300 ms, or fails after 5 ms if `getError` returns an error. */
async function runBatch(getError: (request: { id: number; number: number; time: number }) => unknown) {
  const counters = { stored: [] as number[], requests: 0, running: 0, peak: 0 };
  const startTime = performance.now();
  async function put(id) {
    const error = getError({ id, number: ++counters.requests, time: performance.now() - startTime });
    counters.peak = Math.max(counters.peak, ++counters.running);
    await sleep(error ? 5 : 300);
    counters.running--;
    if (error) throw error;
    counters.stored.push(id);
  }
  const batch = trackPromise((await startRecipeApplication([Indexer], SearchApi, { put })).get(Indexer).indexAll(ids));
  while (batch.state === 'pending') await advanceTime(10_000);
  return { ...counters, failed: batch.value };
}

it.each([
  ['every tenth request fails', ({ number }) => number % 10 === 0 && createHttpError(503, 'put')],
  ['the service is down for 30 s', ({ time }) => time > 5000 && time < 35_000 && createHttpError(503, 'put')],
])(
  'stores each item once, with concurrency 20, when %s',
  async (_name, getError) => {
    const { failed, stored, peak, requests } = await runBatch(getError);
    expect(failed).toHaveLength(0);
    expect(stored.sort((a, b) => a - b)).toEqual(ids);
    expect(peak).toBe(20);
    expect(requests).toBeLessThan(6000);
  },
  120_000,
);

it('delays the whole batch after one Retry-After', async () => {
  const times: number[] = [];
  const { failed } = await runBatch(({ number, time }) => {
    times.push(time);
    return number === 1 && createHttpError(429, 'put', { 'retry-after': '20' });
  });
  expect(failed).toEqual([]);
  // `shareRetryAfter` starts 4 attempts before the first response arrives.
  expect(times.filter((time) => time < 20_000)).toEqual([0, 0, 0, 0]);
}, 120_000);

it('reports the rejected items, and stores the others', async () => {
  const error = createHttpError(422, 'put');
  const { failed, stored, requests } = await runBatch(({ id }) => id % 2000 === 1 && error);
  expect(failed).toEqual([1, 2001, 4001].map((id) => ({ id, error })));
  expect([stored.length, requests]).toEqual([4997, 5000]);
}, 120_000);

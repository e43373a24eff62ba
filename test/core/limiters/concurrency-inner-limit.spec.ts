import { expect, it } from '@jest/globals';
import { createArray, createPolicy } from './support.js';

it('lets 10,000 inner calls wait for the permit of their attempt when the queue is full, and rejects the next', async () => {
  const policy = createPolicy({ concurrency: { limit: 1, queue: 0 } });
  const callInner = () => policy.execute(() => 'ok').catch((error) => error.reason);
  const results = await policy.execute(() => Promise.all(createArray(10_002, callInner)));
  expect([results.filter((result) => result === 'ok').length, results.at(-1)]).toEqual([10_001, 'queue-full']);
});

import { expect, it } from '@jest/globals';
import { retryFetch } from '../../lib/http/index.js';
import { RetryPolicy } from '../../lib/index.js';
import { waitUntil } from '../support/wait-until.js';
import { startServer } from './support.js';

it.each([
  ['aborts a GET', ['GET'], 'aborted'],
  ['lets a GET finish after a POST', ['POST', 'GET'], 'finished'],
  ['lets a PUT finish', ['PUT'], 'finished'],
])('inside a running write, an inherited cancellation %s', async (_description, methods, expected) => {
  const controller = new AbortController();
  const cancelAndRespond = (response) => (controller.abort(), response.end());
  const { url } = await startServer(...methods.slice(1).map(() => 200), cancelAndRespond);
  const send = retryFetch(new RetryPolicy());
  const sendInTurn = async () => {
    for (const method of methods) await send(url, { method });
  };
  let outcome;
  const write = () =>
    new RetryPolicy().execute(sendInTurn).then(
      () => (outcome = 'finished'),
      () => (outcome = 'aborted'),
    );
  await new RetryPolicy().execute(write, { signal: controller.signal }).catch(() => {});
  expect(await waitUntil(() => outcome)).toBe(expected);
});

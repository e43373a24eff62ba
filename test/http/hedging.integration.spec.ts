import { describe, expect, it } from '@jest/globals';
import { retryFetch } from '../../lib/http/index.js';
import { waitUntil } from '../support/wait-until.js';
import { CLIENTS, createFastPolicy, startServer } from './support.js';

const HEDGING = { hedging: { delay: 20 } };

describe.each(CLIENTS)('hedging through %s', (_name, client) => {
  it("returns the hedge's response, and closes the connection of the stalled request", async () => {
    let isClosed = false;
    const { url, requests } = await startServer((response) => response.on('close', () => (isClosed = true)), 200);
    expect((await client(createFastPolicy(HEDGING))(url)).status).toBe(200);
    await waitUntil(() => isClosed);
    expect(requests).toHaveLength(2);
  });

  it.each([
    ['POST', {}],
    ['POST', { idempotencyKey: true }],
    ['PUT', {}],
    ['DELETE', {}],
  ])('does not hedge %s with the options %j', async (method, options) => {
    const { url, requests } = await startServer((response) => setTimeout(() => response.end(), 150));
    await client(createFastPolicy(HEDGING), options)(url, { method });
    expect(requests).toHaveLength(1);
  });
});

it("leaves the winner's body readable after the loser has been aborted", async () => {
  let winner;
  const { url } = await startServer(
    (response) => response.on('close', () => winner.end('second half')),
    (response) => (winner = response).write('first half, '),
  );
  const response = await retryFetch(createFastPolicy(HEDGING))(url);
  expect(await response.text()).toBe('first half, second half');
});

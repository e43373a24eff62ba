import { afterAll, beforeAll, beforeEach, expect, it } from '@jest/globals';
import type pg from 'pg';
import { getGiveUpInfo, RetryPolicy } from '../../lib/index.js';
import { createIdempotencyTable, inTransaction } from '../../lib/pg/index.js';
import { getRejection } from '../support/outcome.js';
import { readItemIds, startPglite } from './pglite-support.js';

let pglite: Awaited<ReturnType<typeof startPglite>>, pool: pg.Pool;
const idempotency = { scope: 'user-1', key: 'key-1' };
const appendItem = (client) => client.query('INSERT INTO items SELECT count(*) FROM items');
const createPolicy = (options = {}) => new RetryPolicy({ maxAttempts: 2, initialDelay: 1, ...options });

/** Runs `step` in an attempt that then fails with an error that has no cause. */
async function failAfter(step, policyOptions?) {
  const operation = async () => {
    await step().catch(() => {});
    throw new Error('a later step failed');
  };
  return getGiveUpInfo(await getRejection(createPolicy(policyOptions).execute(operation)));
}

beforeAll(async () => {
  pglite = await startPglite();
  pool = pglite.pool;
  await createIdempotencyTable(pool);
}, 120_000);
beforeEach(() => pool.query('TRUNCATE items, safe_retry_idempotency_keys'));
afterAll(() => pglite.close());

it.each([{}, { idempotency }, { commitStatusTimeout: 0 }])(
  'does not retry an attempt that committed a write with the options %j',
  async (options) => {
    expect(await failAfter(() => inTransaction(pool, appendItem, options))).toMatchObject({
      kind: 'ambiguous',
      attempts: 1,
    });
    expect(await readItemIds(pool)).toEqual([0]);
  },
);

it.each([5000, 0])(
  'does not retry an attempt with a lost COMMIT (commitStatusTimeout %d)',
  async (commitStatusTimeout) => {
    void pglite.proxy.once(/COMMIT/, 'cut-after');
    expect(await failAfter(() => inTransaction(pool, appendItem, { commitStatusTimeout }))).toMatchObject({
      attempts: 1,
    });
    expect(await readItemIds(pool)).toEqual([0]);
  },
);

it('does not retry an attempt whose work sent COMMIT itself', async () => {
  const work = (client) => appendItem(client).then(() => client.query('COMMIT'));
  expect(await failAfter(() => inTransaction(pool, work))).toMatchObject({ attempts: 1 });
});

it('does not retry an attempt that fails while its transaction is still open', async () => {
  let transaction;
  expect(await failAfter(async () => void (transaction = inTransaction(pool, appendItem)))).toMatchObject({
    attempts: 1,
  });
  await transaction;
  expect(await readItemIds(pool)).toEqual([0]);
});

it('does not repeat a first transaction when a second one loses its connection', async () => {
  const operation = async () => {
    await inTransaction(pool, appendItem);
    void pglite.proxy.once(/BEGIN/, 'cut-before');
    await inTransaction(pool, appendItem);
  };
  expect(getGiveUpInfo(await getRejection(createPolicy().execute(operation)))).toMatchObject({ kind: 'ambiguous' });
  expect(await readItemIds(pool)).toEqual([0]);
});

it.each([
  ['only read', (client) => client.query('SELECT * FROM items')],
  ['was rolled back', (client) => appendItem(client).then(() => Promise.reject(new Error('failed')))],
  [
    'was rejected at COMMIT',
    (client) => client.query('CREATE TABLE late (n int UNIQUE INITIALLY DEFERRED); INSERT INTO late VALUES (1), (1)'),
  ],
  ['lost COMMIT before the server', (client) => (void pglite.proxy.once(/COMMIT/, 'cut-before'), appendItem(client))],
])('retries an attempt whose transaction %s', async (_, work) => {
  expect(await failAfter(() => inTransaction(pool, work))).toMatchObject({ attempts: 2 });
  expect(await readItemIds(pool)).toEqual([]);
});

it('retries an attempt that only read a stored result', async () => {
  await inTransaction(pool, appendItem, { idempotency });
  expect(await failAfter(() => inTransaction(pool, appendItem, { idempotency }))).toMatchObject({ attempts: 2 });
});

it('applies a keyed transaction once across the retries of an idempotent call', async () => {
  const step = () => inTransaction(pool, appendItem, { idempotency });
  expect(await failAfter(step, { idempotent: true })).toMatchObject({ attempts: 2 });
  expect(await readItemIds(pool)).toEqual([0]);
});

import { beforeEach, describe, expect, it, jest } from '@jest/globals';
import { RetryPolicy } from '../../lib/index.js';
import { createIdempotencyTable, deleteExpiredIdempotencyKeys, inTransaction } from '../../lib/pg/index.js';
import { getRejection } from '../support/outcome.js';
import { waitUntil } from '../support/wait-until.js';
import { increment } from './counters.js';
import { usePostgres } from './postgres-support.js';

// Cases that need only one connection are in test/pg. Those with several processes are in postgres-end-to-end.spec.ts.
const postgres = usePostgres();
const idempotency = { scope: 'user-1', key: 'key-1' };

beforeEach(async () => {
  await postgres.admin.query('DROP TABLE IF EXISTS safe_retry_idempotency_keys');
  await Promise.all(Array.from({ length: 3 }, () => createIdempotencyTable(postgres.admin)));
});

/** Starts a keyed transaction that stays open until `finish` resolves or rejects its work. */
async function startOpenTransaction(pool, options) {
  const [started, finish] = [Promise.withResolvers<void>(), Promise.withResolvers<string>()];
  const work = (client) => increment(client).then(() => (started.resolve(), finish.promise));
  const result = inTransaction(pool, work, options);
  await started.promise;
  return { result, finish };
}

describe.each(['read committed', 'repeatable read', 'serializable'] as const)('at %s', (isolation) => {
  const options = { isolation, idempotency };

  it('makes concurrent repeats wait for the first call and return its result, without a retry', async () => {
    const pool = postgres.createPool();
    const first = await startOpenTransaction(pool, options);
    const work = jest.fn();
    const repeats = Array.from({ length: 20 }, () => inTransaction(pool, work, options));
    await waitUntil(async () => (await postgres.countLockWaiters()) === 9);
    first.finish.resolve('first');
    expect(new Set(await Promise.all([first.result, ...repeats]))).toEqual(new Set(['first']));
    expect([work.mock.calls, await postgres.readCounters()]).toEqual([[], [1, 0]]);
  });

  it('runs the work of one waiting repeat if the first call fails', async () => {
    const pool = postgres.createPool();
    const first = await startOpenTransaction(pool, options);
    const repeats = [1, 2, 3].map((n) => inTransaction(pool, (client) => increment(client, 2).then(() => n), options));
    await waitUntil(async () => (await postgres.countLockWaiters()) === 3);
    first.finish.reject(new Error('failed'));
    await expect(first.result).rejects.toThrow('failed');
    expect([new Set(await Promise.all(repeats)).size, await postgres.readCounters()]).toEqual([1, [0, 1]]);
  });

  it('does not make transactions with different keys conflict', async () => {
    const pool = postgres.createPool();
    let startedCount = 0;
    const work = () => (startedCount++, waitUntil(() => startedCount >= 10));
    const keys = Array.from({ length: 40 }, (_, key) => key);
    const calls = keys.map((key) => inTransaction(pool, work, { isolation, idempotency: { ...idempotency, key } }));
    expect(await Promise.all(calls)).toEqual(keys.map(() => true));
  });
});

it('returns the stored result to the retry of a COMMIT whose outcome stayed unknown', async () => {
  const pool = postgres.createPool();
  const work = jest.fn((client) => increment(client).then(() => 'charged'));
  void postgres.proxy.once(/COMMIT/, 'cut-after');
  const result = await new RetryPolicy({ idempotent: true, initialDelay: 1 }).execute(() =>
    inTransaction(pool, work, { idempotency, commitStatusTimeout: 0 }),
  );
  expect([result, work.mock.calls.length, postgres.proxy.cutCount]).toEqual(['charged', 1, 1]);
});

it('cancels a repeat that is aborted while it waits', async () => {
  const [pool, controller] = [postgres.createPool(), new AbortController()];
  const first = await startOpenTransaction(pool, { idempotency });
  const rejection = getRejection(inTransaction(pool, increment, { idempotency, signal: controller.signal }));
  await waitUntil(postgres.countLockWaiters);
  controller.abort('stopped');
  await waitUntil(async () => (await postgres.countLockWaiters()) === 0);
  first.finish.resolve('first');
  expect([await rejection, await first.result]).toEqual(['stopped', 'first']);
});

it('does not wait for an open transaction to create the table or to delete expired keys', async () => {
  const pool = postgres.createPool();
  await postgres.admin.query(`INSERT INTO safe_retry_idempotency_keys
    SELECT 'user-1', 'key-' || n, 1, '', '{}', now() FROM generate_series(1, 3) n`);
  const first = await startOpenTransaction(pool, { idempotency });
  await createIdempotencyTable(pool);
  expect(await deleteExpiredIdempotencyKeys(pool)).toBe(2);
  first.finish.resolve('first');
  expect([await first.result, await inTransaction(pool, increment, { idempotency })]).toEqual(['first', 'first']);
});

it('works for a role that may only read and write the table', async () => {
  await postgres.admin.query(`CREATE ROLE application LOGIN;
    GRANT SELECT, INSERT, UPDATE, DELETE ON safe_retry_idempotency_keys TO application`);
  const pool = postgres.createPool({ user: 'application' });
  await createIdempotencyTable(pool);
  for (const result of [1, 2]) expect(await inTransaction(pool, () => result, { idempotency })).toBe(1);
  expect(await deleteExpiredIdempotencyKeys(pool)).toBe(0);
});

it('uses no sequential scan at a million rows', async () => {
  const pool = postgres.createPool({ max: 1 });
  await pool.query(`INSERT INTO safe_retry_idempotency_keys
    SELECT 'user-1', lpad(n::text, 7, '0'), 1, '', '{}', now() + (n > 2500)::int * interval '1 day' FROM generate_series(1, 1000000) n;
    ANALYZE safe_retry_idempotency_keys`);
  const countScannedRows = async () => {
    await pool.query('SELECT pg_stat_force_next_flush()');
    const { rows } = await pool.query(`SELECT (seq_tup_read + idx_tup_fetch)::int AS count FROM pg_stat_user_tables
      WHERE relname = 'safe_retry_idempotency_keys'`);
    return rows[0].count;
  };
  const countBefore = await countScannedRows();
  for (const result of [1, 2]) expect(await inTransaction(pool, () => result, { idempotency })).toBe(1);
  expect((await countScannedRows()) - countBefore).toBeLessThan(10);
  expect(await deleteExpiredIdempotencyKeys(pool)).toBe(2500);
  const scannedCount = (await countScannedRows()) - countBefore;
  expect(scannedCount).toBeGreaterThanOrEqual(2500);
  expect(scannedCount).toBeLessThan(10_000);
}, 90_000);

import { execFileSync } from 'node:child_process';
import { chmodSync, chownSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, beforeEach, expect, it, jest } from '@jest/globals';
import { RetryPolicy } from '../../lib/index.js';
import { inTransaction } from '../../lib/pg/index.js';
import { getRejection, getRejectionKind } from '../support/outcome.js';
import { waitUntil } from '../support/wait-until.js';
import { increment } from './counters.js';
import { usePostgres } from './postgres-support.js';

/** The request code 80877102, after the length 16. */
const CANCEL_REQUEST = '\x00\x00\x00\x10\x04\xd2\x16\x2e';
const postgres = usePostgres();
let lockHolder;

beforeEach(async () => {
  lockHolder = await postgres.admin.connect();
  await lockHolder.query('BEGIN; SELECT FROM counters WHERE id = 1 FOR UPDATE');
});
afterEach(() => lockHolder.release());

/** Starts `work`, and aborts it once it waits for the lock. */
async function abortBlockedWork(pool, work: (client) => unknown = increment) {
  const controller = new AbortController();
  const rejection = getRejection(inTransaction(pool, work, { signal: controller.signal }));
  await waitUntil(postgres.countLockWaiters);
  controller.abort('stopped');
  expect(await rejection).toBe('stopped');
}

async function expectCancelled(pool) {
  await waitUntil(() => pool.totalCount === 0);
  expect(await postgres.countLockWaiters()).toBe(0);
}

it('cancels an aborted statement, releases its locks, and does not send the statements queued behind it', async () => {
  const pool = postgres.createPool();
  const chunks: string[] = [];
  postgres.proxy.getAction = (chunk) => (chunks.push(chunk), 'pass');
  await abortBlockedWork(pool, async (client) => {
    await increment(client, 2);
    await Promise.all([increment(client), client.query("SELECT 'queued'")]);
  });
  await expectCancelled(pool);
  await increment(postgres.admin, 2);
  expect(chunks.join()).not.toContain('queued');
});

it('cancels a statement after query_timeout', async () => {
  const pool = postgres.createPool({ query_timeout: 500 });
  expect(await getRejectionKind(inTransaction(pool, increment))).toBe('transient');
  expect([pool.totalCount, await postgres.countLockWaiters()]).toEqual([0, 0]);
});

it('cancels over TLS', async () => {
  const { dataDirectory } = postgres.server;
  const certificateArguments = 'req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout server.key -out server.crt';
  execFileSync('openssl', certificateArguments.split(' '), { cwd: dataDirectory, stdio: 'ignore' });
  const { uid, gid } = statSync(dataDirectory);
  chownSync(join(dataDirectory, 'server.key'), uid, gid);
  chmodSync(join(dataDirectory, 'server.key'), 0o600);
  await postgres.admin.query('ALTER SYSTEM SET ssl = on');
  await postgres.admin.query('SELECT pg_reload_conf()');
  const pool = postgres.createPool({ ssl: { rejectUnauthorized: false } });
  await waitUntil(() => pool.query('SELECT'));

  postgres.proxy.getAction = (chunk) => (chunk.startsWith(CANCEL_REQUEST) ? 'drop' : 'pass');
  await abortBlockedWork(pool);
  await expectCancelled(pool);
});

it('repeats a lost cancel request, and does not reuse the pool slot before the statement has ended', async () => {
  const pool = postgres.createPool({ max: 1 });
  void postgres.proxy.once(new RegExp(CANCEL_REQUEST), 'cut-before');
  await abortBlockedWork(pool);
  expect(await inTransaction(pool, postgres.countLockWaiters)).toBe(0);
  expect(postgres.proxy.cutCount).toBe(1);
});

it('frees the pool slot after four cancel requests that have no effect', async () => {
  const pool = postgres.createPool();
  const dropRequest = jest.fn(() => 'drop' as const);
  postgres.proxy.getAction = (chunk) => (chunk.startsWith(CANCEL_REQUEST) ? dropRequest() : 'pass');
  await abortBlockedWork(pool);
  await waitUntil(() => pool.totalCount === 0);
  expect(dropRequest).toHaveBeenCalledTimes(4);
  await lockHolder.query('ROLLBACK');
  expect(await postgres.readCounters()).toEqual([0, 0]);
});

it('keeps the number of blocked backends within the pool size under attemptTimeout', async () => {
  const pool = postgres.createPool({ max: 3 });
  const policy = new RetryPolicy({ attemptTimeout: 200 });
  const waiterCounts: number[] = [];
  for (let round = 0; round < 6; round++) {
    const calls = Array.from({ length: 5 }, () =>
      getRejection(policy.execute(({ signal }) => inTransaction(pool, increment, { signal }))),
    );
    await Promise.all(calls);
    waiterCounts.push((await postgres.countLockWaiters())!);
  }
  expect(Math.max(...waiterCounts)).toBeLessThanOrEqual(3);
  await waitUntil(async () => (await postgres.countLockWaiters()) === 0);
});

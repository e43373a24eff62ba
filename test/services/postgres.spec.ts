import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, it } from '@jest/globals';
import type pg from 'pg';
import { classifyFailure, getGiveUpInfo, RetryPolicy } from '../../lib/index.js';
import { inTransaction } from '../../lib/pg/index.js';
import { startFaultProxy } from '../support/fault-proxy.js';
import { getRejectionKind, getRejection } from '../support/outcome.js';
import { startPostgres } from '../support/postgres.js';
import { waitUntil } from '../support/wait-until.js';
import { readCounters, increment, resetCounters } from './counters.js';

let postgres: Awaited<ReturnType<typeof startPostgres>>, proxy: Awaited<ReturnType<typeof startFaultProxy>>;
let admin: pg.Pool, pool: pg.Pool, retriedCodes: (string | undefined)[];

const getCounts = () => readCounters(admin);
const onRetry = ({ error }) => void retriedCodes.push(classifyFailure(error).code);
const createPolicy = (options = {}) => new RetryPolicy({ initialDelay: 5, onRetry, ...options });
const retryTransaction = (work, options = {}, targetPool = pool) =>
  createPolicy(options).execute(({ signal }) => inTransaction(targetPool, work, { signal }));
const terminateBackend = (pid) => admin.query('SELECT pg_terminate_backend($1, 10000)', [pid]);
const getBackendPid = async (client) => (await client.query('SELECT pg_backend_pid() AS pid')).rows[0].pid;

/** Blocks the first caller until the second arrives. Later callers do not block. */
function createBarrier() {
  let arrived = 0;
  const { promise: opened, resolve: open } = Promise.withResolvers<void>();
  return () => (++arrived === 2 ? open() : opened);
}

beforeAll(async () => {
  postgres = await startPostgres();
  admin = postgres.pool();
});
beforeEach(async () => {
  retriedCodes = [];
  proxy = await startFaultProxy(postgres.config.port);
  pool = postgres.pool({ port: proxy.port });
  await resetCounters(admin);
});
afterEach(async () => {
  await pool.end();
  await proxy.close();
});
afterAll(() => postgres.close());

describe('contention', () => {
  it('reruns the victim of a deadlock', async () => {
    const awaitBarrier = createBarrier();
    const lockInOrder = (first, second) =>
      retryTransaction(async (client) => {
        await increment(client, first);
        await awaitBarrier();
        await increment(client, second);
      });
    await Promise.all([lockInOrder(1, 2), lockInOrder(2, 1)]);
    expect(new Set(retriedCodes)).toEqual(new Set(['40P01']));
    expect(await getCounts()).toEqual([2, 2]);
  });

  it('reruns a serialization failure, and holds no client while it waits', async () => {
    const awaitBarrier = createBarrier();
    const checkedOutCounts: number[] = [];
    const addOne = () => {
      const dedicatedPool = postgres.pool({ idleTimeoutMillis: 1 });
      const work = async (client) => {
        const { rows } = await client.query('SELECT n FROM counters WHERE id = 1');
        await awaitBarrier();
        await client.query('UPDATE counters SET n = $1 WHERE id = 1', [rows[0].n + 1]);
      };
      const beforeRetry = () => void checkedOutCounts.push(dedicatedPool.totalCount - dedicatedPool.idleCount);
      return createPolicy({ beforeRetry }).execute(() =>
        inTransaction(dedicatedPool, work, { isolation: 'serializable' }),
      );
    };
    await Promise.all([addOne(), addOne()]);
    expect([retriedCodes, checkedOutCounts, await getCounts()]).toEqual([['40001'], [0], [2, 0]]);
  });

  it('classifies a constraint violation at COMMIT as permanent', async () => {
    const work = (client) =>
      client.query('CREATE TABLE late (n int UNIQUE DEFERRABLE INITIALLY DEFERRED); INSERT INTO late VALUES (1), (1)');
    expect(classifyFailure(await getRejection(retryTransaction(work)))).toEqual({ kind: 'permanent', code: '23505' });
  });

  it('retries while max_connections is reached', async () => {
    const competingPool = postgres.pool({ max: 100 });
    const held: pg.PoolClient[] = [];
    const exhaustConnections = async () => {
      for (;;) held.push(await competingPool.connect());
    };
    expect(await getRejection(exhaustConnections())).toMatchObject({ code: '53300' });
    const beforeRetry = () => held.splice(0).forEach((client) => client.release(true));
    await retryTransaction(increment, { beforeRetry, maxAttempts: 10 });
    expect([retriedCodes[0], await getCounts()]).toEqual(['53300', [1, 0]]);
  });
});

describe.each([false, true])('a lost connection (reset: %p)', (reset) => {
  beforeEach(() => void (proxy.shouldReset = () => reset));

  it.each([
    [/user/, 'cut-before'],
    [/BEGIN/, 'cut-after'],
    [/UPDATE/, 'cut-before'],
    [/UPDATE/, 'cut-after'],
    [/SAVEPOINT/, 'cut-after'],
  ] as const)('is retried at %p (%s)', async (statement, action) => {
    void proxy.once(statement, action);
    await retryTransaction(increment);
    expect([retriedCodes.length, pool.totalCount, await getCounts()]).toEqual([1, 1, [1, 0]]);
  });

  it.each([
    ['cut-before', 0],
    ['cut-after', 1],
  ] as const)('is ambiguous and not retried at COMMIT with commitStatusTimeout 0 (%s)', async (action, applied) => {
    void proxy.once(/COMMIT/, action);
    const error = await getRejection(
      createPolicy().execute(() => inTransaction(pool, increment, { commitStatusTimeout: 0 })),
    );
    expect(getGiveUpInfo(error)).toMatchObject({ kind: 'ambiguous', attempts: 1 });
    expect([pool.totalCount, await getCounts()]).toEqual([0, [applied, 0]]);
  });

  it('is retried at COMMIT with commitStatusTimeout 0 when the work is idempotent', async () => {
    void proxy.once(/COMMIT/, 'cut-after');
    const work = (client) => client.query('UPDATE counters SET n = 7');
    await createPolicy({ idempotent: true }).execute(() => inTransaction(pool, work, { commitStatusTimeout: 0 }));
    expect([retriedCodes.length, await getCounts()]).toEqual([1, [7, 7]]);
  });

  it.each(['COMMIT', 'END', 'SELECT 1; commit', '/* traced */ COMMIT'])(
    'is ambiguous at %p from the work',
    async (statement) => {
      void proxy.once(/COMMIT|END/i, 'cut-after');
      const work = (client) => increment(client).then(() => client.query(statement));
      expect([await getRejectionKind(retryTransaction(work)), await getCounts()]).toEqual(['ambiguous', [1, 0]]);
    },
  );
});

describe('a session that the server ends', () => {
  it('does not fail the next transaction when it was idle', async () => {
    await terminateBackend(await getBackendPid(pool));
    await retryTransaction(increment);
    expect(await getCounts()).toEqual([1, 0]);
  });

  it.each([
    ['between statements', (client, pid) => terminateBackend(pid).then(() => client.query('SELECT 1'))],
    ['in mid-query', (client, pid) => Promise.all([client.query('SELECT pg_sleep(20)'), terminateBackend(pid)])],
    [
      'and the work swallows the error',
      (client, pid) => terminateBackend(pid).then(() => client.query('SELECT 1').catch(() => {})),
    ],
  ])('is retried %s, with no listener on the pool', async (_, interrupt) => {
    pool.removeAllListeners('error');
    await retryTransaction(async (client) => {
      await increment(client);
      if (retriedCodes.length === 0) await interrupt(client, await getBackendPid(client));
    });
    expect([retriedCodes.length, await getCounts()]).toEqual([1, [1, 0]]);
  });

  it.each(['fast', 'immediate'] as const)('is retried across a %s restart', async (mode) => {
    let restarted;
    const work = async (client) => {
      await increment(client);
      if (restarted) return;
      restarted = postgres.restart(mode);
      await client.query('SELECT pg_sleep(20)');
    };
    await retryTransaction(work, { maxAttempts: 200, maxDelay: 100 }, postgres.pool());
    await restarted;
    admin = postgres.pool();
    expect(await getCounts()).toEqual([1, 0]);
  });

  it('discards a connection that has become read-only', async () => {
    await pool.query('SET default_transaction_read_only = on');
    await retryTransaction(increment);
    expect([retriedCodes, await getCounts()]).toEqual([['25006'], [1, 0]]);
  });
});

describe('timeouts', () => {
  it('closes a client whose query timed out, so that the statement cannot commit later', async () => {
    const poolWithTimeout = postgres.pool({ query_timeout: 500 });
    const work = async (client) => {
      await increment(client);
      await client.query('SELECT pg_sleep(1)').catch(() => {});
    };
    expect(await getRejectionKind(inTransaction(poolWithTimeout, work))).toBe('transient');
    expect([poolWithTimeout.totalCount, await getCounts()]).toEqual([0, [0, 0]]);
  });

  it('does not wait for a cursor that the failed work left open', async () => {
    const cursor = { submit() {}, handleError() {} };
    const work = async (client) => {
      await increment(client);
      client.query(cursor);
      throw new RangeError('a bad row');
    };
    await expect(inTransaction(pool, work)).rejects.toThrow('a bad row');
    expect([pool.totalCount, await getCounts()]).toEqual([0, [0, 0]]);
  });

  it('never commits an attempt that exceeded attemptTimeout', async () => {
    let attempt;
    const timedOut = createPolicy({ attemptTimeout: 300 }).execute(({ signal }) => {
      const outliveTimeout = () => new Promise((resolve) => signal.addEventListener('abort', resolve));
      return (attempt = inTransaction(pool, (client) => increment(client).then(outliveTimeout), { signal }));
    });
    await expect(timedOut).rejects.toMatchObject({ name: 'RetryTimeoutError' });
    await expect(attempt).rejects.toMatchObject({ name: 'RetryTimeoutError' });
    expect(await getCounts()).toEqual([0, 0]);
  });

  it('is ambiguous when aborted during COMMIT', async () => {
    const controller = new AbortController();
    void proxy.once(/COMMIT/, 'drop').then(() => controller.abort());
    expect(await getRejectionKind(inTransaction(pool, increment, { signal: controller.signal }))).toBe('ambiguous');
    await waitUntil(() => pool.totalCount === 0);
  });
});

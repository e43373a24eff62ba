import { describe, expect, it, jest } from '@jest/globals';
import { RetryPolicy } from '../../lib/index.js';
import { inTransaction } from '../../lib/pg/index.js';
import { getRejectionKind } from '../support/outcome.js';
import { startPostgres } from '../support/postgres.js';
import { waitUntil } from '../support/wait-until.js';
import { increment, readCounters } from './counters.js';
import { usePostgres } from './postgres-support.js';

const postgres = usePostgres();
const readXid = async (client) => (await client.query('SELECT pg_current_xact_id() AS xid')).rows[0].xid;
const readStatus = async (pool, xid) => (await pool.query('SELECT pg_xact_status($1) AS status', [xid])).rows[0].status;

/** Applies `action` to COMMIT, and then cuts every connection until the proxy's `getAction` is replaced. */
async function loseCommitAndBlockLookups(action) {
  await postgres.proxy.once(/COMMIT/, action);
  postgres.proxy.getAction = () => 'cut-before';
}
const unblockLookups = () => void (postgres.proxy.getAction = () => 'pass');

/** Commits other transactions until one has been assigned `xid`. */
async function reuseXid(pool, xid) {
  while (BigInt(await readXid(pool)) < BigInt(xid));
}

describe('on a server that keeps running', () => {
  it.each([
    ['cut-before', 2],
    ['cut-midway', 2],
    ['cut-after', 1],
  ] as const)('applies the work once after a %s, with a pool of one connection', async (action, runCount) => {
    const pool = postgres.createPool({ max: 1 });
    const work = jest.fn(async (client) => (await increment(client), new Date(7)));
    void postgres.proxy.once(/COMMIT/, action);
    expect(await new RetryPolicy({ initialDelay: 1 }).execute(() => inTransaction(pool, work))).toEqual(new Date(7));
    expect([postgres.proxy.cutCount, work.mock.calls.length]).toEqual([1, runCount]);
    expect(await postgres.readCounters()).toEqual([1, 0]);
  });

  it('needs no privileges, and does not depend on type parsers or session settings', async () => {
    await postgres.admin.query('CREATE ROLE restricted LOGIN; GRANT SELECT, UPDATE ON counters TO restricted');
    const pool = postgres.createPool({ user: 'restricted', types: { getTypeParser: () => (text) => text } });
    void postgres.proxy.once(/COMMIT/, 'cut-after');
    await inTransaction(pool, async (client) => {
      await client.query("SET LOCAL TimeZone = 'Asia/Tokyo'; SET LOCAL DateStyle = German");
      await increment(client);
    });
    expect([postgres.proxy.cutCount, await postgres.readCounters()]).toEqual([1, [1, 0]]);
  });

  it('commits if the role may not read the identity, and leaves a lost COMMIT ambiguous', async () => {
    await postgres.admin.query(`CREATE ROLE denied LOGIN; GRANT SELECT, UPDATE ON counters TO denied;
      REVOKE EXECUTE ON FUNCTION pg_control_system FROM PUBLIC`);
    try {
      const pool = postgres.createPool({ user: 'denied', max: 1 });
      await inTransaction(pool, increment);
      void postgres.proxy.once(/COMMIT/, 'cut-after');
      expect(await getRejectionKind(inTransaction(pool, increment))).toBe('ambiguous');
      expect(await postgres.readCounters()).toEqual([2, 0]);
    } finally {
      await postgres.admin.query('GRANT EXECUTE ON FUNCTION pg_control_system TO PUBLIC');
    }
  });

  it.each([
    [undefined, 4],
    [0, 3],
  ])('with commitStatusTimeout %p, takes %d round trips for one statement', async (commitStatusTimeout, expected) => {
    const pool = postgres.createPool();
    await pool.query('SELECT');
    postgres.proxy.getAction = jest.fn(() => 'pass' as const);
    await inTransaction(pool, increment, { commitStatusTimeout });
    expect(postgres.proxy.getAction).toHaveBeenCalledTimes(expected);
  });

  it('waits for a COMMIT that is still running after query_timeout', async () => {
    await postgres.admin.query(`CREATE TABLE slow_commits (n int);
      CREATE FUNCTION delay_commit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(1.5); RETURN NULL; END $$;
      CREATE CONSTRAINT TRIGGER delay_commit AFTER INSERT ON slow_commits INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION delay_commit()`);
    const work = (client) => client.query('INSERT INTO slow_commits VALUES (1)');
    await inTransaction(postgres.createPool({ query_timeout: 1000 }), work, { commitStatusTimeout: '20s' });
    expect((await postgres.admin.query('TABLE slow_commits')).rowCount).toBe(1);
  });

  it('ends its transaction if the server received neither COMMIT nor the disconnection', async () => {
    postgres.proxy.forwardsClose = false;
    void postgres.proxy.once(/COMMIT/, 'cut-before');
    expect(await getRejectionKind(inTransaction(postgres.createPool(), increment))).toBe('transient');
    postgres.proxy.forwardsClose = true;
    expect(await postgres.readCounters()).toEqual([0, 0]);
  });

  it('is transient for a transaction that only read, and assigns it no ID', async () => {
    const xidBefore = await readXid(postgres.admin);
    void postgres.proxy.once(/COMMIT/, 'cut-after');
    const work = (client) => client.query('SELECT * FROM counters');
    expect(await getRejectionKind(inTransaction(postgres.createPool(), work))).toBe('transient');
    expect(BigInt(await readXid(postgres.admin))).toBe(BigInt(xidBefore) + 1n);
  });

  it.each(['NOTIFY orders', "SELECT pg_notify('orders', '')"])('does not repeat a committed %p', async (sql) => {
    void postgres.proxy.once(/COMMIT/, 'cut-after');
    expect(await inTransaction(postgres.createPool(), (client) => client.query(sql).then(() => 'sent'))).toBe('sent');
    expect(postgres.proxy.cutCount).toBe(1);
  });

  it.each(['cut-before', 'drop'] as const)(
    'is ambiguous at commitStatusTimeout if lookups get a %s',
    async (action) => {
      const pool = postgres.createPool();
      void postgres.proxy.once(/COMMIT/, 'cut-after').then(() => (postgres.proxy.getAction = () => action));
      expect(await getRejectionKind(inTransaction(pool, increment, { commitStatusTimeout: 200 }))).toBe('ambiguous');
      expect([pool.totalCount, await postgres.readCounters()]).toEqual([0, [1, 0]]);
    },
  );

  it('is ambiguous, and stops the lookup, when the signal aborts', async () => {
    const [pool, controller] = [postgres.createPool(), new AbortController()];
    void loseCommitAndBlockLookups('cut-after');
    const options = { signal: controller.signal, commitStatusTimeout: '1h' };
    const kind = getRejectionKind(inTransaction(pool, increment, options));
    await waitUntil(() => postgres.proxy.cutCount > 2);
    controller.abort();
    expect(await kind).toBe('ambiguous');
    await waitUntil(() => pool.totalCount === 0);
  });
});

describe.each(['killBackend', 'killServer'] as const)('after %s', (crash) => {
  /** Loses COMMIT with `action`, crashes the server, and runs `beforeLookup` with the transaction's ID. */
  async function getKindAfterCrash(action, work, beforeLookup) {
    let xid;
    const commitLost = loseCommitAndBlockLookups(action);
    const trackedWork = async (client) => ((xid = await readXid(client)), work(client));
    const kind = getRejectionKind(inTransaction(postgres.createPool(), trackedWork, { commitStatusTimeout: '25s' }));
    await commitLost;
    if (action === 'cut-after') await waitUntil(() => postgres.proxy.cutCount > 0);
    await postgres.server[crash]();
    await beforeLookup(xid);
    unblockLookups();
    return kind;
  }

  it('is ambiguous if the server reports committed for a reused ID', async () => {
    // The work writes no WAL, so recovery does not learn that its ID was assigned.
    const kind = await getKindAfterCrash('drop', jest.fn(), async (xid) => {
      await reuseXid(postgres.admin, xid);
      expect(await readStatus(postgres.admin, xid)).toBe('committed');
    });
    expect(kind).toBe('ambiguous');
  });

  it('is transient if the transaction was lost', async () => {
    expect(await getKindAfterCrash('drop', increment, () => {})).toBe('transient');
    expect(await postgres.readCounters()).toEqual([0, 0]);
  });

  it('is not transient if the transaction was committed', async () => {
    expect(await getKindAfterCrash('cut-after', increment, () => {})).toBe('ambiguous');
    expect(await postgres.readCounters()).toEqual([1, 0]);
  });
});

describe('when the lookup reaches another server', () => {
  /** Commits on the primary, loses the response, and sends the lookup to `target` once `prepare` has run. */
  async function getKindOnServer(target, prepare, commitStatusTimeout = '25s') {
    let xid;
    void loseCommitAndBlockLookups('cut-after').then(() => (postgres.proxy.targetPort = target.config.port));
    const work = async (client) => ((xid = await readXid(client)), increment(client));
    const kind = getRejectionKind(inTransaction(postgres.createPool(), work, { commitStatusTimeout }));
    await waitUntil(() => postgres.proxy.cutCount > 0);
    await prepare(xid);
    unblockLookups();
    return kind;
  }

  it('is ambiguous on a lagging standby, and after a failover that reuses the ID', async () => {
    const standby = await startPostgres({ primaryPort: postgres.server.config.port });
    try {
      const standbyPool = standby.pool();
      await standbyPool.query("ALTER SYSTEM SET primary_conninfo = ''");
      await standbyPool.query('SELECT pg_reload_conf()');
      await waitUntil(async () => (await standbyPool.query('TABLE pg_stat_wal_receiver')).rowCount === 0);
      expect(await getKindOnServer(standby, () => {}, '1s')).toBe('ambiguous');

      Object.assign(postgres.proxy, { targetPort: postgres.server.config.port, cutCount: 0 });
      const kind = await getKindOnServer(standby, async (xid) => {
        await standby.promote();
        await reuseXid(standbyPool, xid);
        expect(await readStatus(standbyPool, xid)).toBe('committed');
      });
      expect([kind, await readCounters(standbyPool)]).toEqual(['ambiguous', [0, 0]]);
    } finally {
      await standby.close();
    }
  });

  it('is ambiguous on an unrelated cluster, which has not assigned the ID', async () => {
    const unrelated = await startPostgres();
    try {
      expect(await getKindOnServer(unrelated, () => {})).toBe('ambiguous');
    } finally {
      await unrelated.close();
    }
  });
});

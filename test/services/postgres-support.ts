import { afterAll, afterEach, beforeAll, beforeEach } from '@jest/globals';
import type pg from 'pg';
import { startFaultProxy } from '../support/fault-proxy.js';
import { startPostgres } from '../support/postgres.js';
import { readCounters, resetCounters } from './counters.js';

/** Starts one server for the file. Each test gets zeroed counters and a new fault proxy, and its pools are ended. */
export function usePostgres() {
  const pools: pg.Pool[] = [];
  const fixture = {
    server: undefined as unknown as Awaited<ReturnType<typeof startPostgres>>,
    proxy: undefined as unknown as Awaited<ReturnType<typeof startFaultProxy>>,
    /** Connects directly, and keeps no idle connection that a crash would break. */
    admin: undefined as unknown as pg.Pool,
    /** Connects through the proxy. */
    createPool(options: pg.PoolConfig = {}) {
      pools.push(fixture.server.pool({ port: fixture.proxy.port, ...options }));
      return pools.at(-1)!;
    },
    readCounters: () => readCounters(fixture.admin),
    countLockWaiters: async () =>
      (await fixture.admin.query("SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock'")).rowCount,
  };
  beforeAll(async () => {
    fixture.server = await startPostgres();
    fixture.admin = fixture.server.pool({ maxUses: 1 });
  });
  beforeEach(async () => {
    fixture.proxy = await startFaultProxy(fixture.server.config.port);
    await resetCounters(fixture.admin);
  });
  afterEach(async () => {
    await Promise.all(pools.splice(0).map((pool) => pool.end()));
    await fixture.proxy.close();
  });
  afterAll(() => fixture.server.close());
  return fixture;
}

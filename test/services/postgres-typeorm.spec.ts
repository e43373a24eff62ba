import { afterAll, afterEach, beforeAll, beforeEach, expect, it } from '@jest/globals';
import type pg from 'pg';
import { DataSource } from 'typeorm';
import { Retryable } from '../../lib/index.js';
import { startFaultProxy } from '../support/fault-proxy.js';
import { getRejectionKind, getRejection } from '../support/outcome.js';
import { startPostgres } from '../support/postgres.js';
import { readCounters, increment, resetCounters } from './counters.js';

let postgres: Awaited<ReturnType<typeof startPostgres>>, proxy: Awaited<ReturnType<typeof startFaultProxy>>;
let admin: pg.Pool, orm: DataSource;
const getCounts = () => readCounters(admin);

beforeAll(async () => {
  postgres = await startPostgres();
  admin = postgres.pool();
});
beforeEach(async () => {
  await resetCounters(admin);
  proxy = await startFaultProxy(postgres.config.port);
  const { host, user: username, database } = postgres.config;
  orm = await new DataSource({ type: 'postgres', host, port: proxy.port, username, database }).initialize();
});
afterEach(async () => {
  await orm.destroy();
  await proxy.close();
});
afterAll(() => postgres.close());

class Counters {
  statementCount = 0;
  remainingConflicts = 1;

  @Retryable({ initialDelay: 5 })
  async retryTransaction(update) {
    await this.transaction(update);
  }

  @Retryable({ initialDelay: 5 })
  async retryStatement(manager) {
    this.statementCount++;
    await increment(manager);
  }

  transaction(update) {
    return orm.transaction('SERIALIZABLE', async (manager) => {
      await manager.query('SELECT n FROM counters');
      if (this.remainingConflicts-- > 0) await increment(admin);
      await update(manager);
    });
  }
}

it('reruns the whole transaction when the retry wraps it', async () => {
  await new Counters().retryTransaction(increment);
  expect(await getCounts()).toEqual([2, 0]);
});

it('stops at 25P02 and keeps the first error when the retry is inside it', async () => {
  const counters = new Counters();
  const error = await getRejection(counters.transaction((manager) => counters.retryStatement(manager)));
  expect(error).toMatchObject({ name: 'QueryFailedError', code: '40001' });
  expect([counters.statementCount, await getCounts()]).toEqual([2, [1, 0]]);
});

it('reruns the transaction when there are both an outer and an inner retry', async () => {
  const counters = new Counters();
  await counters.retryTransaction((manager) => counters.retryStatement(manager));
  expect([counters.statementCount, await getCounts()]).toEqual([3, [2, 0]]);
});

it('does not repeat a transaction whose COMMIT response was lost', async () => {
  void proxy.once(/COMMIT/, 'cut-after');
  const counters = Object.assign(new Counters(), { remainingConflicts: 0 });
  expect([await getRejectionKind(counters.retryTransaction(increment)), await getCounts()]).toEqual([
    'ambiguous',
    [1, 0],
  ]);
});

import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import mysql from 'mysql2/promise';
import { getGiveUpInfo, RetryPolicy } from '../../lib/index.js';
import { type FaultAction, startFaultProxy } from '../support/fault-proxy.js';
import { startMariaDb } from '../support/mariadb.js';
import { getRejection } from '../support/outcome.js';
import { startPostgres } from '../support/postgres.js';
import { startRedis } from '../support/redis.js';
import { readCounters, resetCounters } from './counters.js';
import { type ClientFactory, MARIADB_CLIENTS, POSTGRES_CLIENTS, REDIS_CLIENTS } from './driver-clients.js';

async function startPostgresCounter() {
  const postgres = await startPostgres();
  const pool = postgres.pool();
  return { ...postgres, reset: () => resetCounters(pool), read: async () => (await readCounters(pool))[0] };
}

async function startMariaDbCounter() {
  const mariadb = await startMariaDb();
  await mariadb.pool.query('CREATE TABLE counters (id int PRIMARY KEY, n int)');
  return {
    ...mariadb,
    reset: () => mariadb.pool.query('REPLACE INTO counters VALUES (1, 0)'),
    // The lock waits for a transaction that is still being rolled back.
    read: async () => (await mariadb.pool.query('SELECT n FROM counters FOR UPDATE'))[0][0].n,
  };
}

async function startRedisCounter() {
  const redis = await startRedis();
  return {
    config: redis.connection,
    close: () => redis.close(),
    reset: () => redis.client.set('counter', 0),
    read: async () => Number(await redis.client.get('counter')),
  };
}

const WRITE = /UPDATE counters|INCR/i;
const COMMIT = /\bCOMMIT\b|\bEXEC\b/i;

/** The title, the client's method, the request to cut at, the action, and the expected value of the counter. */
const FAULTS: [string, string, RegExp, FaultAction, number][] = [
  ['before a write', 'write', WRITE, 'cut-before', 0],
  ['after a write', 'write', WRITE, 'cut-after', 1],
  ['before a COMMIT', 'transact', COMMIT, 'cut-before', 0],
  ['after a COMMIT', 'transact', COMMIT, 'cut-after', 1],
];

type Wrapper = [title: string, wrapError: (error) => unknown];

/** How the application passes on the client's error. */
const WRAPPERS: Wrapper[] = [
  ['unchanged', (error) => error],
  ['as the message of another error', (error) => new Error(`Could not count: ${(error.cause ?? error).message}`)],
];

/** Only a driver's diagnostics channel can reveal the lost write. */
const REPLACEMENT: Wrapper = ['as an unrelated error', () => new Error('Could not count')];
const hasChannels = (serverName, clientName) =>
  serverName === 'MariaDB' || ['postgres.js', 'node-redis'].includes(clientName);

describe.each<[string, () => Promise<any>, Record<string, ClientFactory>]>([
  ['PostgreSQL', startPostgresCounter, POSTGRES_CLIENTS],
  ['MariaDB', startMariaDbCounter, MARIADB_CLIENTS],
  ['Redis', startRedisCounter, REDIS_CLIENTS],
])('%s', (serverName, startServer, clients) => {
  let server;
  beforeAll(async () => void (server = await startServer()), 120_000);
  afterAll(() => server.close());

  async function connectThroughProxy(createClient: ClientFactory) {
    await server.reset();
    const proxy = await startFaultProxy(server.config.port);
    const client = await createClient({ ...server.config, port: proxy.port });
    return {
      proxy,
      client,
      async [Symbol.asyncDispose]() {
        await client.close();
        await proxy.close();
      },
    };
  }

  if (serverName === 'MariaDB') {
    it('attributes each lost write to its own attempt on a saturated mysql2 pool', async () => {
      const proxy = await startFaultProxy(server.config.port);
      proxy.getAction = (chunk) => (chunk.includes('lost') ? 'cut-after' : 'pass');
      const pool = mysql.createPool({ ...server.config, port: proxy.port, connectionLimit: 2 });
      const statements = ["DO 'lost'", "SELECT 'lost'", 'DO 1', "DO 'lost'", 'DO 2'];
      const countAttempts = async (statement) => {
        let attemptCount = 0;
        const call = new RetryPolicy({ initialDelay: 1, maxAttempts: 2 }).execute(async () => {
          attemptCount++;
          await pool.query(statement).catch(() => {});
          throw new Error('Could not count');
        });
        await getRejection(call);
        return attemptCount;
      };

      const attemptCounts = await Promise.all([...statements, ...statements].map(countAttempts));
      await pool.end();
      await proxy.close();

      expect(attemptCounts).toEqual([1, 2, 2, 1, 2, 1, 2, 2, 1, 2]);
    });
  }

  describe.each(Object.entries(clients))('%s', (clientName, createClient) => {
    const wrappers = hasChannels(serverName, clientName) ? [...WRAPPERS, REPLACEMENT] : WRAPPERS;

    describe.each(wrappers)('with the error thrown %s', (_, wrapError) => {
      describe.each(['FIN', 'RST'])('and %s', (packet) => {
        it.each(FAULTS)('makes one attempt when cut %s', async (_, method, request, action, expectedCount) => {
          await using connection = await connectThroughProxy(createClient);
          const { proxy, client } = connection;
          proxy.shouldReset = () => packet === 'RST';
          void proxy.once(request, action);
          let attemptCount = 0;
          const operation = () => {
            attemptCount++;
            return client[method]().catch((error) => Promise.reject(wrapError(error)));
          };

          const error = await getRejection(new RetryPolicy({ initialDelay: 1 }).execute(operation));

          expect({ attemptCount, cutCount: proxy.cutCount, count: await server.read() }).toEqual({
            attemptCount: 1,
            cutCount: 1,
            count: expectedCount,
          });
          expect(getGiveUpInfo(error)?.reason).toBe('not-idempotent');
        });
      });
    });

    it('recovers from a cut before a write when the call is idempotent', async () => {
      await using connection = await connectThroughProxy(createClient);
      void connection.proxy.once(WRITE, 'cut-before');
      const policy = new RetryPolicy({ initialDelay: 20, maxAttempts: 10, idempotent: true });
      await policy.execute(() => connection.client.write());
      expect([connection.proxy.cutCount, await server.read()]).toEqual([1, 1]);
    });
  });
});

import { sql as drizzleSql } from 'drizzle-orm';
import { drizzle as createMysqlDrizzle } from 'drizzle-orm/mysql2';
import { drizzle as createPgDrizzle } from 'drizzle-orm/node-postgres';
import { Redis } from 'ioredis';
import knex from 'knex';
import { Kysely, MysqlDialect, PostgresDialect, sql as kyselySql } from 'kysely';
import mysql from 'mysql2/promise';
import pg from 'pg';
import postgres from 'postgres';
import { createClient } from 'redis';
import { DataSource } from 'typeorm';

/** Increments a counter, with one statement or in a transaction, as the client's documentation shows. */
export interface CounterClient {
  write(): Promise<unknown>;
  transact(): Promise<unknown>;
  close(): unknown;
}
export type ClientFactory = (config: any) => CounterClient | Promise<CounterClient>;

const INCREMENT = 'UPDATE counters SET n = n + 1 WHERE id = 1';
const noop = () => {};

/** pg emits the loss of a checked-out connection on the client, which ends the process without a listener. */
const createPgPool = (config) =>
  new pg.Pool(config).on('error', noop).on('connect', (client) => client.on('error', noop));

/** The usual handwritten transaction, in which a failed ROLLBACK replaces the original error. */
function createDriverClient(pool, acquireConnection): CounterClient {
  return {
    write: () => pool.query(INCREMENT),
    async transact() {
      const connection = await acquireConnection();
      try {
        for (const statement of ['BEGIN', INCREMENT, 'COMMIT']) await connection.query(statement);
      } catch (error) {
        await connection.query('ROLLBACK');
        throw error;
      } finally {
        connection.release();
      }
    },
    close: () => pool.end(),
  };
}

function createDrizzleClient(database): CounterClient {
  const increment = (executor) => executor.execute(drizzleSql.raw(INCREMENT));
  return {
    write: () => increment(database),
    transact: () => database.transaction(increment),
    close: () => database.$client.end(),
  };
}

function createKyselyClient(dialect): CounterClient {
  const database = new Kysely({ dialect });
  const increment = (executor) => kyselySql.raw(INCREMENT).execute(executor);
  return {
    write: () => increment(database),
    transact: () => database.transaction().execute(increment),
    close: () => database.destroy(),
  };
}

function createKnexClient(client, connection): CounterClient {
  const database = knex({ client, connection, log: { warn: noop, error: noop } });
  const increment = async (executor) => void (await executor.raw(INCREMENT));
  return {
    write: () => increment(database),
    transact: () => database.transaction(increment),
    close: () => database.destroy(),
  };
}

async function createTypeOrmClient(type, { user: username, ...config }): Promise<CounterClient> {
  const source = await new DataSource({ type, username, ...config }).initialize();
  const increment = (executor) => executor.query(INCREMENT);
  return {
    write: () => increment(source),
    transact: () => source.transaction(increment),
    close: () => source.destroy(),
  };
}

function createRedisClient(client, close): CounterClient {
  return { write: () => client.incr('counter'), transact: () => client.multi().incr('counter').exec(), close };
}

export const POSTGRES_CLIENTS: Record<string, ClientFactory> = {
  pg(config) {
    const pool = createPgPool(config);
    return createDriverClient(pool, () => pool.connect());
  },
  'postgres.js'(config) {
    const database = postgres(config);
    const increment = async (executor) => void (await executor.unsafe(INCREMENT));
    return {
      write: () => increment(database),
      transact: () => database.begin(increment),
      close: () => database.end({ timeout: 0 }),
    };
  },
  Drizzle: (config) => createDrizzleClient(createPgDrizzle({ client: createPgPool(config) })),
  Kysely: (config) => createKyselyClient(new PostgresDialect({ pool: createPgPool(config) })),
  Knex: (config) => createKnexClient('pg', config),
  TypeORM: (config) => createTypeOrmClient('postgres', config),
};

export const MARIADB_CLIENTS: Record<string, ClientFactory> = {
  mysql2(config) {
    const pool = mysql.createPool(config);
    return createDriverClient(pool, () => pool.getConnection());
  },
  Drizzle: (config) => createDrizzleClient(createMysqlDrizzle({ client: mysql.createPool(config) })),
  Kysely: (config) => createKyselyClient(new MysqlDialect({ pool: mysql.createPool(config).pool })),
  Knex: (config) => createKnexClient('mysql2', config),
  TypeORM: (config) => createTypeOrmClient('mariadb', config),
};

export const REDIS_CLIENTS: Record<string, ClientFactory> = {
  async ioredis(config) {
    // By default ioredis resends an unanswered command itself, which no caller can prevent.
    const options = { autoResendUnfulfilledCommands: false, maxRetriesPerRequest: 0, lazyConnect: true };
    const client = new Redis({ ...config, ...options }).on('error', noop);
    await client.connect();
    return createRedisClient(client, () => client.disconnect());
  },
  async 'node-redis'(socket) {
    const client = await createClient({ socket }).on('error', noop).connect();
    return createRedisClient(client, () => client.destroy());
  },
};

import { PGlite } from '@electric-sql/pglite';
import { PGLiteSocketServer } from '@electric-sql/pglite-socket';
import pg from 'pg';
import { startFaultProxy, unusedPort } from '../support/fault-proxy.js';

/** PGlite behind a fault proxy, with a pool of one connection and the table `items`. */
export async function startPglite() {
  const [database, port] = await Promise.all([PGlite.create(), unusedPort()]);
  const server = new PGLiteSocketServer({ db: database, host: '127.0.0.1', port, maxConnections: 4 });
  await server.start();
  const proxy = await startFaultProxy(port);
  const pool = new pg.Pool({ host: '127.0.0.1', port: proxy.port, user: 'postgres', max: 1 });
  await pool.query('CREATE TABLE items (id int PRIMARY KEY)');
  const close = async () => {
    await pool.end();
    await proxy.close();
    await server.stop();
    await database.close();
  };
  return { pool, proxy, close };
}

export const insertItem = (client, id) => client.query('INSERT INTO items VALUES ($1)', [id]);
export const readItemIds = async (pool) =>
  (await pool.query('SELECT id FROM items ORDER BY id')).rows.map(({ id }) => id);

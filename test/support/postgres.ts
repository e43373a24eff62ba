import { execFile, execFileSync } from 'node:child_process';
import { chownSync, existsSync, mkdtempSync, readdirSync, readFileSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { promisify } from 'node:util';
import pg from 'pg';
import { unusedPort } from './fault-proxy.js';
import { waitUntil } from './wait-until.js';

const DEBIAN_VERSIONS = '/usr/lib/postgresql';

function findBinaryDirectory() {
  const versions = existsSync(DEBIAN_VERSIONS) ? readdirSync(DEBIAN_VERSIONS).sort().reverse() : [];
  const directories = [
    ...(process.env.PATH ?? '').split(delimiter),
    ...versions.map((version) => join(DEBIAN_VERSIONS, version, 'bin')),
  ];
  const directory = directories.find((candidate) => existsSync(join(candidate, 'initdb')));
  if (!directory)
    throw new Error('PostgreSQL is not installed: put initdb and pg_ctl on PATH, or install Debian\'s "postgresql"');
  // Only some of the programs may be linked into a directory of PATH.
  return dirname(realpathSync(join(directory, 'initdb')));
}

/** PostgreSQL refuses to run as root. */
function getUnprivilegedUser() {
  const getId = (flag: string) => Number(execFileSync('id', [flag, 'nobody']));
  return process.getuid?.() === 0 ? { uid: getId('-u'), gid: getId('-g') } : undefined;
}

/** A temporary PostgreSQL server on a free loopback port. With `primaryPort`, it is a streaming standby of that server. */
export async function startPostgres({ primaryPort = 0, maxConnections = 30 } = {}) {
  const [binaryDirectory, user, port] = [findBinaryDirectory(), getUnprivilegedUser(), await unusedPort()];
  const directory = mkdtempSync(join(tmpdir(), 'safe-retry-pg-'));
  if (user) chownSync(directory, user.uid, user.gid);
  const runBinary = (program: string, ...args: string[]) =>
    promisify(execFile)(join(binaryDirectory, program), ['-D', 'data', ...args], { ...user, cwd: directory });
  const settings = `-p ${port} -h 127.0.0.1 -k '' -F -c max_connections=${maxConnections} -c deadlock_timeout=50`;
  const runPgCtl = (...args: string[]) => runBinary('pg_ctl', '-w', '-l', 'log', '-o', settings, ...args);

  if (primaryPort)
    await runBinary('pg_basebackup', '-d', `postgres://test@127.0.0.1:${primaryPort}`, '-RN', '-c', 'fast');
  else await runBinary('initdb', '-U', 'test', '-A', 'trust', '--no-sync', '--no-locale');
  await runPgCtl('start');
  const config = { host: '127.0.0.1', port, user: 'test', database: 'postgres' };
  const pools: pg.Pool[] = [];
  const queryOnce = async (sql: string) => {
    const client = new pg.Client(config).on('error', () => {});
    await client.connect();
    return (await client.query(sql).finally(() => client.end())).rows;
  };
  return {
    config,
    dataDirectory: join(directory, 'data'),
    /** A pool that is ended with the server. */
    pool(options: pg.PoolConfig = {}) {
      const pool = new pg.Pool({ ...config, ...options }).on('error', () => {});
      pools.push(pool);
      return pool;
    },
    restart: (mode: 'fast' | 'immediate') => runPgCtl('-m', mode, 'restart'),
    promote: () => runPgCtl('promote'),
    /** Sends SIGKILL to one backend. The postmaster ends all other sessions and runs crash recovery, which this awaits. */
    async killBackend() {
      const client = new pg.Client(config).on('error', () => {});
      await client.connect();
      const checkpointerSql = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'";
      const { rows } = await client.query(`SELECT pg_backend_pid() AS pid, (${checkpointerSql}) AS checkpointer`);
      process.kill(rows[0].pid, 'SIGKILL');
      await waitUntil(async () => (await queryOnce(checkpointerSql))[0].pid !== rows[0].checkpointer);
    },
    /** Sends SIGKILL to the postmaster and its children, and starts the server again. */
    async killServer() {
      const pidFile = join(directory, 'data', 'postmaster.pid');
      const children = await queryOnce('SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid()');
      for (const pid of [parseInt(readFileSync(pidFile, 'utf8')), ...children.map((child) => child.pid)]) {
        // A backend may have exited since the query.
        await Promise.try(() => process.kill(pid, 'SIGKILL')).catch(() => {});
      }
      // Until the postmaster is reaped, its lock file looks valid. Shared memory still blocks a premature start.
      rmSync(pidFile);
      await waitUntil(() => runPgCtl('start'));
    },
    async close() {
      await Promise.all(pools.filter((pool) => !pool.ending).map((pool) => pool.end()));
      await runPgCtl('-m', 'immediate', 'stop');
      rmSync(directory, { recursive: true });
    },
  };
}

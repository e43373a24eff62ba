import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir, userInfo } from 'node:os';
import { delimiter, join } from 'node:path';
import { promisify } from 'node:util';
import mysql from 'mysql2/promise';
import { unusedPort } from './fault-proxy.js';

/** Debian installs the server outside an ordinary user's PATH. */
const env = { ...process.env, PATH: `${process.env.PATH}${delimiter}/usr/sbin` };

/** A temporary MariaDB server on a free loopback port. */
export async function startMariaDb() {
  const port = await unusedPort();
  const directory = mkdtempSync(join(tmpdir(), 'safe-retry-mariadb-'));
  const flags = [
    ...['--no-defaults', `--datadir=${directory}/data`, `--user=${userInfo().username}`, '--skip-name-resolve'],
    ...['--innodb-log-file-size=4M', '--innodb-buffer-pool-size=16M', '--innodb-flush-log-at-trx-commit=0'],
  ];
  await promisify(execFile)('mariadb-install-db', [...flags, '--auth-root-authentication-method=normal'], {
    env,
  }).catch((cause) => {
    throw new Error('Cannot run mariadb-install-db: install Debian\'s "mariadb-server"', { cause });
  });
  const listenFlags = [`--port=${port}`, '--bind-address=127.0.0.1', `--socket=${directory}/socket`];
  const server = spawn('mariadbd', [...flags, ...listenFlags], { env, stdio: ['ignore', 'ignore', 'pipe'] });
  await new Promise<void>((resolve, reject) => {
    let log = '';
    server.stderr.on('data', (chunk) => (log += chunk).includes('ready for connections') && resolve());
    server.on('error', reject).on('exit', () => reject(new Error(`MariaDB did not start:\n${log}`)));
  });
  const config = { host: '127.0.0.1', port, user: 'root', database: 'test' };
  const pool = mysql.createPool(config);
  return {
    config,
    /** A pool that is ended with the server. */
    pool,
    async close() {
      await pool.end();
      if (server.kill('SIGKILL')) await once(server, 'exit');
      rmSync(directory, { recursive: true });
    },
  };
}

import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { unusedPort } from './fault-proxy.js';
import { waitUntil } from './wait-until.js';

const SLOT_COUNT = 16_384;

/** Starts a temporary Redis on a free loopback port. A restart loses all data, except for one preceding SAVE. */
export async function startRedis(configLines: string[] = [], extraArguments: string[] = []) {
  const port = await unusedPort();
  const directory = mkdtempSync(join(tmpdir(), 'safe-retry-redis-'));
  const configPath = join(directory, 'redis.conf');
  writeFileSync(
    configPath,
    [`port ${port}`, 'bind 127.0.0.1', 'save ""', `dir ${directory}`, ...configLines].join('\n'),
  );
  const connection = { host: '127.0.0.1', port };
  const client = new Redis({ ...connection, lazyConnect: true, retryStrategy: () => 20, maxRetriesPerRequest: null });
  client.on('error', () => {});
  let server: ChildProcess | undefined;

  const redis = {
    connection,
    url: `redis://127.0.0.1:${port}`,
    client,
    async start() {
      if (server) return;
      const child = spawn('redis-server', [configPath, ...extraArguments], { stdio: ['ignore', 'pipe', 'inherit'] });
      server = child;
      await new Promise<void>((resolve, reject) => {
        let log = '';
        child.stdout.on('data', (chunk) => /Ready to accept|\+monitor/.test((log += chunk)) && resolve());
        child.on('error', (cause) => reject(new Error('Redis is not installed: put redis-server on PATH', { cause })));
        child.on('exit', () => reject(new Error(`Redis did not start:\n${log}`)));
      });
      rmSync(join(directory, 'dump.rdb'), { force: true });
    },
    async stop() {
      const child = server;
      server = undefined;
      if (child?.kill('SIGKILL')) await once(child, 'exit');
    },
    /** A suspended server keeps its connections open and sends no replies. */
    suspend: () => server?.kill('SIGSTOP'),
    resume: () => server?.kill('SIGCONT'),
    async close() {
      client.disconnect();
      await redis.stop();
      rmSync(directory, { recursive: true });
    },
    [Symbol.asyncDispose]: () => redis.close(),
  };
  await redis.start();
  return redis;
}

/** Starts a primary, a replica and one Sentinel. */
export async function startRedisSentinel() {
  await using stack = new AsyncDisposableStack();
  const primary = stack.use(await startRedis(['repl-diskless-sync-delay 0']));
  const primaryAddress = `127.0.0.1 ${primary.connection.port}`;
  const replica = stack.use(await startRedis([`replicaof ${primaryAddress}`]));
  await waitUntil(async () => (await primary.client.info('replication')).includes('state=online'));
  const sentinel = stack.use(await startRedis([`sentinel monitor main ${primaryAddress} 1`], ['--sentinel']));
  return Object.assign(stack.move(), {
    primary,
    replica,
    sentinel,
    connection: { sentinels: [sentinel.connection], name: 'main' },
    /** Sentinel rejects the command until it has discovered the replica. */
    startFailover: () => waitUntil(() => sentinel.client.call('SENTINEL', 'FAILOVER', 'main')),
  });
}

/** Starts a cluster of three primaries. */
export async function startRedisCluster() {
  await using stack = new AsyncDisposableStack();
  const servers: Awaited<ReturnType<typeof startRedis>>[] = [];
  const busPorts: number[] = [];
  for (let index = 0; index < 3; index++) {
    busPorts.push(await unusedPort());
    const server = stack.use(await startRedis(['cluster-enabled yes', `cluster-port ${busPorts[index]}`]));
    const [firstSlot, endSlot] = [index, index + 1].map((third) => Math.floor((third * SLOT_COUNT) / 3));
    await server.client.call('CLUSTER', 'ADDSLOTSRANGE', firstSlot!, endSlot! - 1);
    for (const [peerIndex, peer] of servers.entries()) {
      await server.client.call('CLUSTER', 'MEET', '127.0.0.1', peer.connection.port, busPorts[peerIndex]!);
    }
    servers.push(server);
  }
  const waitUntilHealthy = async () => {
    for (const { client } of servers) {
      await waitUntil(async () => (await client.cluster('INFO')).includes('cluster_state:ok'));
    }
  };
  await waitUntilHealthy();
  return Object.assign(stack.move(), {
    servers,
    connection: { nodes: servers.map(({ connection }) => connection) },
    stop: () => Promise.all(servers.map((server) => server.stop())),
    start: () => Promise.all(servers.map((server) => server.start())).then(waitUntilHealthy),
  });
}

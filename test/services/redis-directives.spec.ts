import { afterAll, beforeAll, beforeEach, expect, it } from '@jest/globals';
import { execFileSync } from 'node:child_process';
import { inspect } from 'node:util';
import { RetryControl, RetryModule, RetryService } from '../../lib/index.js';
import { RedisRetryControlModule } from '../../lib/redis/index.js';
import { startApplication } from '../support/applications.js';
import { startFaultProxy, unusedPort } from '../support/fault-proxy.js';
import { useEvents } from '../support/logs.js';
import { startRedis, startRedisCluster, startRedisSentinel } from '../support/redis.js';
import { sleep } from '../support/time.js';
import { waitUntil } from '../support/wait-until.js';

const KEY = 'nestjs-safe-retry:directives';
const events = useEvents();
let redis: Awaited<ReturnType<typeof startRedis>>;

beforeAll(async () => {
  redis = await startRedis();
});
beforeEach(async () => {
  redis.resume();
  await redis.start();
  await redis.client.flushall();
});
afterAll(() => redis.close());

async function startInstance(module = RedisRetryControlModule.forRoot({ connection: redis.url })) {
  const app = await startApplication({ imports: [RetryModule.forRoot({ policies: { mail: {} } }), module] });
  const call = () =>
    app
      .get(RetryService)
      .policy('mail')
      .execute(() => 'sent');
  return { app, call, control: app.get(RetryControl) as RetryControl };
}

const waitForDirectives = ({ control }, ...directives) =>
  waitUntil(() => (expect(control.list()).toMatchObject(directives), true));
const runRedisCli = (...cliArguments: string[]) => execFileSync('redis-cli', ['-u', redis.url, ...cliArguments]);

/** Resolves once the instances have read the hash a few more times. */
async function waitForPolls(count = 3) {
  const getReadCount = async () =>
    Number(/cmdstat_hlen:calls=(\d+)/.exec(await redis.client.info('commandstats'))?.[1] ?? 0);
  const before = await getReadCount();
  await waitUntil(async () => (expect(await getReadCount()).toBeGreaterThanOrEqual(before + count), true));
}

it('replicates a directive to running and later instances, and its removal by any of them', async () => {
  const [first, second] = [await startInstance(), await startInstance()];
  const { id } = first.control.apply({ policy: 'mail', pause: '10m' });
  await waitForDirectives(second, { id, policy: 'mail', pause: 600_000 });
  await expect(second.call()).rejects.toMatchObject({ reason: 'paused' });
  const late = await startInstance();
  await expect(late.call()).rejects.toMatchObject({ reason: 'paused' });

  late.control.lift(id);
  await waitForDirectives(first);
  await waitForDirectives(second);
  expect(await first.call()).toBe('sent');
  expect(events('directive').map(({ action, source }) => `${action} ${source}`)).toEqual([
    ...['applied local', 'applied redis', 'applied redis'],
    ...['lifted local', 'lifted redis', 'lifted redis'],
  ]);
});

it('applies HSET, HDEL and DEL from redis-cli, and ignores malformed entries', async () => {
  const instance = await startInstance();
  runRedisCli('HSET', KEY, 'broken', 'pause', 'newer', '{"version":2,"pause":"1h"}');
  runRedisCli('HSET', KEY, 'incident', '{"version":1,"policy":"mail","pause":"30s"}');
  await waitForDirectives(instance, { id: 'incident', pause: 30_000 });
  runRedisCli('HDEL', KEY, 'incident');
  await waitForDirectives(instance);
  instance.control.apply({ maxAttempts: 1 });
  await waitForPolls();
  expect(events('directive').filter(({ action }) => action === 'ignored')).toHaveLength(2);
  runRedisCli('DEL', KEY);
  await waitForDirectives(instance);
});

it('supports forRootAsync, and isolates applications with different keys', async () => {
  const useFactory = async () => ({ connection: redis.connection, key: 'shop' });
  const startShopInstance = () => startInstance(RedisRetryControlModule.forRootAsync({ useFactory }));
  const [first, second, other] = [await startShopInstance(), await startShopInstance(), await startInstance()];
  first.control.apply({ maxAttempts: 1 });
  await waitForDirectives(second, { maxAttempts: 1 });
  await waitForPolls(6);
  expect(other.control.list()).toEqual([]);
});

it('serves calls during an outage, reports it once, and writes its changes afterwards', async () => {
  const [first, second] = [await startInstance(), await startInstance()];
  first.control.apply({ delayFactor: 2 });
  const lifted = first.control.apply({ delayFactor: 3 });
  await waitUntil(() => (expect(second.control.list()).toHaveLength(2), true));

  await redis.stop();
  const startedInOutage = await startInstance();
  first.control.lift(lifted.id);
  startedInOutage.control.apply({ delayFactor: 4 });
  expect(await Promise.all([first.call(), startedInOutage.call()])).toEqual(['sent', 'sent']);
  await waitUntil(() => (expect(events('fault')).toHaveLength(3), true));
  // Long enough for each instance to fail to connect several times.
  await sleep(1000);
  await redis.start();

  for (const { control } of [first, second, startedInOutage, await startInstance()]) {
    await waitUntil(
      () =>
        control
          .list()
          .map(({ delayFactor }) => delayFactor)
          .sort()
          .join() === '2,4',
    );
  }
  expect(events('fault')).toHaveLength(3);
});

it('applies the changes that it missed while its connection dropped all data', async () => {
  const proxy = await startFaultProxy(redis.connection.port);
  try {
    const connection = { host: '127.0.0.1', port: proxy.port };
    const [disconnected, other] = [
      await startInstance(RedisRetryControlModule.forRoot({ connection })),
      await startInstance(),
    ];
    const { id } = other.control.apply({ delayFactor: 2 });
    await waitForDirectives(disconnected, { id });
    proxy.getAction = () => 'drop';
    other.control.lift(id);
    other.control.apply({ delayFactor: 3 });
    await waitUntil(() => (expect(events('fault')).toHaveLength(1), true));
    proxy.getAction = () => 'pass';
    await waitForDirectives(disconnected, { delayFactor: 3 });
    await disconnected.app.close();
  } finally {
    await proxy.close();
  }
});

it('starts, serves calls and closes while Redis is unresponsive', async () => {
  const before = await startInstance();
  redis.suspend();
  const during = await startInstance();
  before.control.apply({ maxAttempts: 1 });
  expect(await Promise.all([before.call(), during.call()])).toEqual(['sent', 'sent']);
  await Promise.all([before.app.close(), during.app.close()]);
  redis.resume();
  await waitUntil(async () => (expect(await redis.client.info('clients')).toMatch(/connected_clients:1\r/), true));
});

it('reconnects when its Redis has become a replica, since the address may lead to a new primary', async () => {
  const instance = await startInstance();
  const getConnectionCount = async () => /total_connections_received:\d+/.exec(await redis.client.info('stats'))![0];
  const before = await getConnectionCount();
  await redis.client.replicaof('127.0.0.1', await unusedPort());
  try {
    instance.control.apply({ maxAttempts: 1 });
    await waitUntil(async () => (expect(await getConnectionCount()).not.toBe(before), true));
  } finally {
    await redis.client.replicaof('NO', 'ONE');
  }
  await waitForDirectives(await startInstance(), { maxAttempts: 1 });
});

it('reports a wrong password without including it', async () => {
  await startInstance(RedisRetryControlModule.forRoot({ connection: redis.url.replace('//', '//nobody:SECRET@') }));
  await waitUntil(() => (expect(events('fault')).toHaveLength(1), true));
  expect(inspect(events('fault'), { depth: null })).toMatch(/^(?![^]*SECRET)[^]*WRONGPASS/);
  expect(events('fault')).toMatchObject([{ error: { code: 'WRONGPASS' } }]);
});

it('does not write to database 0 when the configured database does not exist', async () => {
  const instance = await startInstance(RedisRetryControlModule.forRoot({ connection: `${redis.url}/99` }));
  instance.control.apply({ maxAttempts: 1 });
  await instance.app.close();
  expect(events('fault')).toHaveLength(1);
  expect(await redis.client.keys('*')).toEqual([]);
});

it('sends a directive that is applied just before it closes', async () => {
  const script = await startInstance();
  script.control.apply({ maxAttempts: 1 });
  await script.app.close();
  await waitForDirectives(await startInstance(), { maxAttempts: 1 });
});

it.each([
  ['a key of another type', () => redis.client.set(KEY, 'text')],
  ['too many entries', () => redis.client.hset(KEY, Object.fromEntries([...Array(5001).keys()].map((n) => [n, n])))],
])('reports %s once, and keeps its own directives', async (_name, corruptKey) => {
  await corruptKey();
  const instance = await startInstance();
  instance.control.apply({ maxAttempts: 1 });
  await waitForPolls();
  expect(events('fault')).toHaveLength(1);
  await redis.client.del(KEY);
  await waitForDirectives(await startInstance(), { maxAttempts: 1 });
});

async function startInstances(connection, key?) {
  const module = () => RedisRetryControlModule.forRoot({ connection, key });
  return [await startInstance(module()), await startInstance(module())] as const;
}

it('neither revives a removed directive nor drops an active one after a restart from an older snapshot', async () => {
  const [first, second] = await startInstances(redis.url);
  const { id } = first.control.apply({ delayFactor: 2 });
  await waitForDirectives(second, { id });
  await redis.client.hset(KEY, 'incident', '{"version":1,"delayFactor":3}');
  for (const instance of [first, second]) await waitForDirectives(instance, { id }, { id: 'incident' });
  await redis.client.save();

  first.control.lift(id);
  await redis.client.hdel(KEY, 'incident');
  const active = first.control.apply({ delayFactor: 4 });
  for (const instance of [first, second]) await waitForDirectives(instance, { id: active.id });
  const eventCount = events('directive').length;
  await redis.stop();
  await redis.start();

  await waitUntil(() => redis.client.hexists(KEY, active.id));
  await waitForPolls(6);
  expect(events('directive').slice(eventCount)).toEqual([]);
  await waitForDirectives(await startInstance(), { id: active.id });
});

it('does not write back a directive that an operator deleted while the instance was disconnected', async () => {
  const instance = await startInstance();
  const { id } = instance.control.apply({ delayFactor: 2 });
  await waitForDirectives(await startInstance(), { id });
  await redis.client.pipeline().client('KILL', 'TYPE', 'normal').hdel(KEY, id).exec();
  await waitForDirectives(instance);
  expect(await redis.client.hlen(KEY)).toBe(0);
});

it('reads a deletion while Redis is out of memory', async () => {
  const instance = await startInstance();
  await redis.client.hset(KEY, 'incident', '{"version":1,"delayFactor":3}');
  await waitForDirectives(instance, { id: 'incident' });
  await redis.client.config('SET', 'maxmemory', '1');
  try {
    await redis.client.hdel(KEY, 'incident');
    await waitForDirectives(instance);
  } finally {
    await redis.client.config('SET', 'maxmemory', '0');
  }
});

it('keeps the changes that only the former primary received in a planned Sentinel failover', async () => {
  await using deployment = await startRedisSentinel();
  const { primary, replica, sentinel } = deployment;
  const [first, second] = await startInstances(deployment.connection);
  const { id } = first.control.apply({ delayFactor: 2 });
  await waitForDirectives(second, { id });
  await waitUntil(() => replica.client.hexists(KEY, id));

  // Sentinel promotes the replica up to a second before it announces that, and the former primary accepts writes meanwhile.
  // Suspending Sentinel keeps that period open.
  await deployment.startFailover();
  await waitUntil(async () => (await replica.client.role())[0] === 'master');
  sentinel.suspend();
  first.control.lift(id);
  const active = first.control.apply({ delayFactor: 4 });
  await waitForDirectives(second, { id: active.id });
  expect([await primary.client.hexists(KEY, active.id), await replica.client.hexists(KEY, active.id)]).toEqual([1, 0]);
  const eventCount = events('directive').length;
  sentinel.resume();

  // Sentinel demotes the former primary only after 8 s, so the instances must follow its announcement.
  await waitUntil(() => replica.client.hexists(KEY, active.id));
  expect((await primary.client.role())[0]).toBe('master');
  const later = second.control.apply({ delayFactor: 5 });
  for (const instance of [first, second]) await waitForDirectives(instance, { id: active.id }, { id: later.id });
  expect(
    events('directive')
      .slice(eventCount)
      .map(({ action }) => action),
  ).toEqual(['applied', 'applied']);
  expect(JSON.parse((await replica.client.hget(KEY, id))!)).toMatchObject({ lifted: true });
}, 60_000);

it('shares directives on Redis Cluster, with a key prefix or a hash tag, and after the nodes restart empty', async () => {
  await using cluster = await startRedisCluster();
  const groups = [
    await startInstances(cluster.connection),
    await startInstances({ ...cluster.connection, keyPrefix: 'shop:' }),
    await startInstances(cluster.connection, '{billing}:directives'),
  ];
  for (const [index, [first, second]] of groups.entries()) {
    const { id } = first.control.apply({ delayFactor: 9 });
    await waitForDirectives(second, { id });
    second.control.lift(id);
    second.control.apply({ maxAttempts: index + 1 });
    await waitForDirectives(first, { maxAttempts: index + 1 });
  }
  expect(events('fault')).toEqual([]);

  await cluster.stop();
  await cluster.start();
  await waitUntil(async () => {
    const keys = await Promise.all(cluster.servers.map(({ client }) => client.keys('*directives')));
    expect(keys.flat().sort()).toEqual([KEY, `shop:${KEY}`, '{billing}:directives']);
    return true;
  });
  await waitForDirectives((await startInstances(cluster.connection))[0], { maxAttempts: 1 });
}, 60_000);

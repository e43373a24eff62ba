import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { afterAll, afterEach, beforeAll, beforeEach, expect, it, jest } from '@jest/globals';
import { unusedPort } from '../support/fault-proxy.js';
import { startPostgres } from '../support/postgres.js';
import { startRedis } from '../support/redis.js';
import { startSmtpMock } from '../support/smtp-mock.js';
import { waitUntil } from '../support/wait-until.js';
import { CHECKOUT, WorkingDirectory, userEnvironment } from './workspace.js';

// The built sample as a process of its own, as `npm start` runs it, on real servers.
jest.setTimeout(120_000);

let postgres: Awaited<ReturnType<typeof startPostgres>>, redis: Awaited<ReturnType<typeof startRedis>>;
let smtp: Awaited<ReturnType<typeof startSmtpMock>>;
const running: (() => Promise<unknown>)[] = [];

beforeAll(async () => {
  await new WorkingDirectory(CHECKOUT).run('npm', 'run', 'build:sample');
  [postgres, redis, smtp] = await Promise.all([startPostgres(), startRedis(), startSmtpMock()]);
});
beforeEach(async () => {
  smtp.delivered.length = 0;
  smtp.getReply = () => undefined;
  await Promise.all([redis.start(), query('DROP TABLE IF EXISTS shop_orders, shop_products')]);
});
afterEach(() => Promise.all(running.splice(0).map((kill) => kill())));
afterAll(() => Promise.all([postgres.close(), redis.close(), smtp.close()]));

const query = async (sql) => (await postgres.pool({ maxUses: 1 }).query(sql)).rows;
const realServers = () => ({
  DATABASE_URL: `postgres://test@127.0.0.1:${postgres.config.port}/postgres`,
  SMTP_URL: `smtp://127.0.0.1:${smtp.port}`,
  REDIS_URL: redis.url,
  GREYLIST_SECONDS: '1',
});

async function startShop(settings: object) {
  const port = await unusedPort();
  const unset = { DATABASE_URL: '', SMTP_URL: '', SUPPLIER_URL: '', REDIS_URL: '' };
  const env = { ...userEnvironment, ...unset, ...settings, HOST: '127.0.0.1', PORT: String(port) };
  const child = spawn(process.execPath, ['sample/dist/embedded/main.js'], { cwd: CHECKOUT, env });
  const exited = once(child, 'exit');
  const shop = {
    log: '',
    kill: (signal: NodeJS.Signals = 'SIGKILL') => (child.kill(signal), exited),
    async order(...emails: string[]) {
      const body = JSON.stringify({ sku: 'kettle', emails });
      const headers = { 'Content-Type': 'application/json' };
      const response = await fetch(`http://127.0.0.1:${port}/orders`, { method: 'POST', headers, body });
      return { status: response.status, ...((await response.json()) as any) };
    },
  };
  running.push(shop.kill);
  await new Promise<void>((resolve, reject) => {
    const read = (chunk) => (shop.log += chunk).includes('Listening on') && resolve();
    for (const stream of [child.stdout, child.stderr]) stream.on('data', read);
    void exited.then(() => reject(new Error(shop.log)));
  });
  return shop;
}

it('serves an order on embedded servers when nothing is configured, and stops on SIGTERM', async () => {
  const shop = await startShop({});
  const { id, confirmation } = await shop.order('a@example.test');
  expect(confirmation).toEqual({ 'a@example.test': 'sent' });
  await waitUntil(() => shop.log.includes(`Received "Order ${id}" for a@example.test`));
  expect(await shop.kill('SIGTERM')).toEqual([null, 'SIGTERM']);
});

it('saves and mails each order once, when all want one row and PostgreSQL crashes among them', async () => {
  const shop = await startShop(realServers());
  const wave = (name) => Array.from({ length: 30 }, (_, index) => shop.order(`${name}${index}@example.test`));
  const early = wave('early');
  await Promise.race(early);
  const [answers] = await Promise.all([Promise.all([...early, ...wave('late')]), postgres.restart('immediate')]);

  expect(answers.filter(({ status }) => status !== 201)).toEqual([]);
  const ids = answers.map(({ id }) => id).sort();
  expect((await query('SELECT id FROM shop_orders ORDER BY id')).map(({ id }) => id)).toEqual(ids);
  expect(await query("SELECT stock FROM shop_products WHERE sku = 'kettle'")).toEqual([{ stock: 940 }]);
  expect(smtp.delivered.map(({ subject }) => subject).sort()).toEqual(ids.map((id) => `Order ${id}`));
});

it('keeps greylisted mail in Redis while the shop is killed, and sends it to the deferred recipient alone', async () => {
  smtp.getReply = (step, address) => step === 'recipient' && address === 'grey@example.test' && '450 greylisted';
  const shop = await startShop(realServers());
  const { confirmation } = await shop.order('a@example.test', 'grey@example.test');
  expect(confirmation).toEqual({ 'a@example.test': 'sent', 'grey@example.test': 'deferred' });
  await waitUntil(async () => (await redis.client.hget('shop:deferred-mail:1', 'atm')) === '1');
  await shop.kill();

  smtp.getReply = () => undefined;
  await startShop(realServers());
  await waitUntil(async () => !(await redis.client.exists('shop:deferred-mail:1')));
  expect(smtp.delivered.map(({ to }) => to)).toEqual([['a@example.test'], ['grey@example.test']]);
});

it('answers an order while Redis is down', async () => {
  smtp.getReply = (step) => step === 'recipient' && '450 greylisted';
  const shop = await startShop(realServers());
  await redis.stop();
  expect(await shop.order('grey@example.test')).toMatchObject({
    status: 201,
    confirmation: { 'grey@example.test': 'unknown' },
  });
});

it('stops start-up at once for a user that the database does not know', async () => {
  const { DATABASE_URL, ...others } = realServers();
  const started = startShop({ ...others, DATABASE_URL: DATABASE_URL.replace('test@', 'nobody@') });
  await expect(started).rejects.toThrow(/attempt 1: permanent failure/);
});

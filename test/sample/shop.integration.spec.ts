import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, beforeEach, expect, it } from '@jest/globals';
import type { INestApplication } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { RetryControl } from 'nestjs-safe-retry';
import { DatabaseServer } from '../../sample/embedded/database-server.js';
import { startFaultProxy, unusedPort } from '../support/fault-proxy.js';
import { startSmtpMock } from '../support/smtp-mock.js';
import { waitUntil } from '../support/wait-until.js';

// Covers the faults and inputs that the demo does not.
const database = new DatabaseServer();
let smtp: Awaited<ReturnType<typeof startSmtpMock>>, proxy: Awaited<ReturnType<typeof startFaultProxy>>;
let app: INestApplication;

beforeAll(async () => {
  await database.start();
  const url = new URL(database.environment.DATABASE_URL!);
  [smtp, proxy] = await Promise.all([startSmtpMock(), startFaultProxy(Number(url.port))]);
  url.port = String(proxy.port);
  Object.assign(process.env, database.environment, {
    DATABASE_URL: url.href,
    SMTP_URL: `smtp://127.0.0.1:${smtp.port}`,
    SUPPLIER_URL: `http://127.0.0.1:${await unusedPort()}`,
    REDIS_URL: '',
    GREYLIST_SECONDS: '0.01',
    SYNC_PERIOD: '1y',
  });
  const { AppModule } = await import('../../sample/src/app.module.js');
  app = await NestFactory.create(AppModule, { logger: false, abortOnError: false });
  await app.listen(0, '127.0.0.1');
}, 120_000);
beforeEach(async () => {
  smtp.delivered.length = 0;
  smtp.getReply = () => undefined;
  await database.data.exec('DELETE FROM shop_orders; UPDATE shop_products SET stock = 3');
});
afterAll(async () => {
  await app.close();
  await Promise.all([smtp.close(), proxy.close(), database.stop()]);
  await database.data.close();
});

async function sendRequest(path, body?, headers = {}) {
  const post = {
    method: 'POST',
    headers: { 'Content-Type': 'application/json', ...headers },
    body: JSON.stringify(body),
  };
  const response = await fetch((await app.getUrl()) + path, body && post);
  return { status: response.status, ...((await response.json()) as any) };
}

const placeOrder = (fields = {}, headers = {}) =>
  sendRequest('/orders', { sku: 'kettle', emails: ['a@example.test'], ...fields }, headers);

async function getTotals() {
  const { rows } = await database.data.query<object>(
    "SELECT (SELECT count(*)::int FROM shop_orders) AS orders, stock FROM shop_products WHERE sku = 'kettle'",
  );
  return { ...rows[0], mails: smtp.delivered.length };
}

it.each(['cut-before', 'cut-after'] as const)('saves and mails once after a %s at COMMIT', async (action) => {
  const cuts = proxy.cutCount;
  void proxy.once(/COMMIT/, action);
  expect(await placeOrder()).toMatchObject({ status: 201, confirmation: { 'a@example.test': 'sent' } });
  expect(proxy.cutCount).toBe(cuts + 1);
  expect(await getTotals()).toEqual({ orders: 1, stock: 2, mails: 1 });
});

it('places an order once when its request comes three times at once, and rejects another with its key', async () => {
  const headers = { 'Idempotency-Key': randomUUID() };
  const responses = await Promise.all([1, 2, 3].map(() => placeOrder({}, headers)));
  expect(responses.map(({ status }) => status)).toEqual([201, 201, 201]);
  expect(new Set(responses.map(({ id }) => id)).size).toBe(1);
  expect((await placeOrder({ quantity: 2 }, headers)).status).toBe(422);
  expect((await placeOrder({}, { 'Idempotency-Key': '' })).status).toBe(400);
  expect(await getTotals()).toEqual({ orders: 1, stock: 2, mails: 1 });
});

it.each([
  [409, { quantity: 4 }],
  [409, { sku: 'toaster' }],
  [400, { quantity: 0 }],
  [400, { emails: ['a@example.test\r\nBcc: b@example.test'] }],
])('responds %d to %j, and changes nothing', async (status, fields) => {
  expect((await placeOrder(fields)).status).toBe(status);
  expect(await getTotals()).toEqual({ orders: 0, stock: 3, mails: 0 });
});

it('normalizes case, whitespace and numeric strings', async () => {
  const response = await placeOrder({ sku: ' Kettle', quantity: '2', emails: ['A@Example.test ', 'a@example.test'] });
  expect(response.confirmation).toEqual({ 'a@example.test': 'sent' });
  expect(smtp.delivered.map(({ to }) => to)).toEqual([['a@example.test']]);
  expect(await getTotals()).toEqual({ orders: 1, stock: 1, mails: 1 });
});

it('sends again to the deferred recipient alone when no recipient was accepted', async () => {
  const requestedRecipients: string[] = [];
  smtp.getReply = (step, address) => {
    if (step !== 'recipient' || requestedRecipients.push(address) > 2) return;
    return address === 'gone@example.test' ? '550 no such user' : '450 greylisted';
  };
  const { confirmation } = await placeOrder({ emails: ['grey@example.test', 'gone@example.test'] });
  expect(confirmation).toEqual({ 'grey@example.test': 'deferred', 'gone@example.test': 'failed' });
  await waitUntil(() => smtp.delivered.length);
  expect(requestedRecipients).toEqual(['grey@example.test', 'gone@example.test', 'grey@example.test']);
});

it('rejects orders and reports a degraded database while its policy is paused', async () => {
  const control = app.get(RetryControl);
  const { id } = control.apply({ policy: 'database', pause: '1m' });
  expect((await placeOrder()).status).toBe(503);
  expect((await sendRequest('/health')).details).toMatchObject({
    database: { status: 'degraded' },
    mail: { status: 'up' },
  });
  control.lift(id);
  expect((await sendRequest('/health')).details).toMatchObject({ database: { status: 'up' } });
});

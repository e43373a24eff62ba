import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { afterAll, beforeAll, expect, it, jest } from '@jest/globals';
import { Test } from '@nestjs/testing';
import { markFailure, RetryControl, RetryModule, RetryService } from 'nestjs-safe-retry';
import { DatabaseServer } from '../../sample/embedded/database-server.js';
import { unusedPort } from '../support/fault-proxy.js';
import { startPrometheus } from '../support/prometheus.js';
import { startSmtpMock } from '../support/smtp-mock.js';
import { waitUntil } from '../support/wait-until.js';

// Runs the shipped dashboard queries and alert rules in a real Prometheus that scrapes the sample.
jest.setTimeout(120_000);

const dashboard = JSON.parse(readFileSync('docs/monitoring/grafana-dashboard.json', 'utf8'));
const ORDER_COUNT = 12;
/** The sample has no breaker, concurrency limit or small budget, so these policies supply their metrics. */
const policies = {
  limited: { maxAttempts: 1, concurrency: 1, circuitBreaker: { minCalls: 2, openFor: '1h' } },
  budgeted: {
    budget: { burst: 0, ratio: 0, strict: true },
    initialDelay: 1,
    onGiveUp: () => Promise.reject(new Error()),
  },
};
const database = new DatabaseServer();
let smtp, app, prometheus, url;
let alertsBeforeFaults;

const fillVariables = (query, policy = '.*') =>
  query.replaceAll('$__rate_interval', '5m').replaceAll('$job', 'shop').replaceAll('$policy', policy);
const queryPanel = (title, policy) =>
  prometheus.queryValues(
    fillVariables(dashboard.panels.find((panel) => panel.title === title).targets[0].expr, policy),
  );
const getRules = async () => (await prometheus.requestApi('rules')).groups.flatMap(({ rules }) => rules);
const getActiveAlerts = async () =>
  (await getRules()).filter(({ state }) => state !== 'inactive').map(({ name }) => name);

async function placeOrder() {
  const body = JSON.stringify({ sku: 'kettle', emails: ['a@example.test'] });
  const response = await fetch(`${url}/orders`, {
    method: 'POST',
    headers: { 'Content-Type': 'application/json' },
    body,
  });
  expect(response.status).toBe(201);
}

/** Waits until the present values have been scraped, and the rules have been evaluated on them. */
async function waitForScrape() {
  const scrapeAfter = Date.now() / 1000;
  await waitUntil(async () => (await prometheus.queryValues('timestamp(up == 1)'))[0] > scrapeAfter + 1.5, 60_000);
}

/** Places orders whose mail needs `retryCount` retries each. */
async function placeOrdersWithFaults(orderCount, retryCount) {
  for (let index = 0; index < orderCount; index++) {
    let replyCount = 0;
    smtp.getReply = (step) => (step === 'greeting' && replyCount++ < retryCount ? '421 Busy' : undefined);
    await placeOrder();
  }
}

async function causeFaults(callCount) {
  const retry = app.get(RetryService);
  const failOperation = () => Promise.reject(markFailure(new Error('Connection refused'), 'transient'));
  for (const name of Object.keys(policies)) {
    for (let index = 0; index < callCount; index++)
      await retry
        .policy(name)
        .execute(failOperation)
        .catch(() => {});
  }
  const requests = Array.from({ length: 10 }, () => fetch(`${url}/products`));
  expect((await Promise.all(requests)).map(({ status }) => status)).toContain(503);
}

beforeAll(async () => {
  await database.start();
  smtp = await startSmtpMock();
  Object.assign(process.env, database.environment, {
    SMTP_URL: `smtp://127.0.0.1:${smtp.port}`,
    SUPPLIER_URL: `http://127.0.0.1:${await unusedPort()}`,
    REDIS_URL: '',
    SYNC_PERIOD: '1y',
    MAX_CONCURRENT: '2',
  });
  const { AppModule } = await import('../../sample/src/app.module.js');
  const module = await Test.createTestingModule({
    imports: [AppModule, RetryModule.forFeature({ policies })],
  }).compile();
  app = await module.createNestApplication({ logger: false }).init();
  await app.listen(0, '127.0.0.1');
  url = await app.getUrl();
  prometheus = await startPrometheus(new URL(url).host, resolve('docs/monitoring/prometheus-alerts.yml'));
  await database.data.exec('UPDATE shop_products SET stock = 1000');
  await placeOrdersWithFaults(1, 0);
  await waitForScrape();
  alertsBeforeFaults = await getActiveAlerts();

  // A counter has a rate only from its second sample, so each fault happens before and after a scrape.
  await placeOrdersWithFaults(1, 1);
  await causeFaults(3);
  await waitForScrape();
  await placeOrdersWithFaults(ORDER_COUNT / 4, 1);
  await placeOrdersWithFaults((ORDER_COUNT * 3) / 4, 0);
  await causeFaults(20);
  app.get(RetryControl).apply({ policy: 'supplier', pause: '10m' });
  await waitForScrape();
});

afterAll(async () => {
  await prometheus?.close();
  await app?.close();
  await Promise.all([smtp.close(), database.stop()]);
  await database.data.close();
});

it.each<any>(dashboard.panels)('has data in every query of the panel "$title"', async ({ targets }) => {
  for (const { expr } of targets) {
    expect([expr, (await prometheus.queryValues(fillVariables(expr))).some(Number.isFinite)]).toEqual([expr, true]);
  }
});

it('lists the job and the policies in the variables of the dashboard', async () => {
  const values: string[] = [];
  for (const { query } of dashboard.templating.list.filter(({ type }) => type === 'query')) {
    const [, selector, label] = /^label_values\((.*), (\w+)\)$/.exec(fillVariables(query))!;
    values.push(...(await prometheus.requestApi(`label/${label}/values`, { 'match[]': selector })));
  }
  expect(values).toEqual(expect.arrayContaining(['shop', 'database', 'mail', 'supplier']));
});

it('computes the success rate, the share of calls saved by a retry, and the attempts per call', async () => {
  expect(await queryPanel('Success rate', 'mail')).toEqual([1]);
  expect(await queryPanel('Success rate', 'budgeted')).toEqual([0]);
  expect(await queryPanel('Calls saved by a retry', 'database')).toEqual([0]);
  // Prometheus extrapolates each series from its first sample, so the exact values 0.25 and 1.25 are approximated.
  const [savedShare] = await queryPanel('Calls saved by a retry', 'mail');
  expect(Math.abs(savedShare - 0.25)).toBeLessThan(0.1);
  const [attemptsPerCall] = await queryPanel('Attempts per call', 'mail');
  expect(Math.abs(attemptsPerCall - 1.25)).toBeLessThan(0.15);
  const retriedCalls = 'retry_calls_total{retry_policy="mail", retry_outcome="success", retry_retried="true"}';
  expect(await prometheus.queryValues(retriedCalls)).toEqual([1 + ORDER_COUNT / 4]);
});

it('activates no alert before the faults, and every alert during them', async () => {
  expect(alertsBeforeFaults).toEqual([]);
  const rules = await getRules();
  expect(rules).toHaveLength(7);
  await waitUntil(async () => (expect(await getActiveAlerts()).toEqual(rules.map(({ name }) => name)), true));
  for (const { alerts } of await getRules())
    expect(alerts[0].annotations.summary).not.toMatch(/<no value>|<error|\{\{/);
});

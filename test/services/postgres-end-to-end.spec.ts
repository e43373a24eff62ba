import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { afterAll, afterEach, beforeAll, beforeEach, expect, it, jest } from '@jest/globals';
import { Body, Controller, Post } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { retryFetch } from '../../lib/http/index.js';
import { RetryPolicy } from '../../lib/index.js';
import { createIdempotencyTable } from '../../lib/pg/index.js';
import { compileFixture } from '../support/compile-fixture.js';
import { unusedPort } from '../support/fault-proxy.js';
import { runOperations, startChaosProxy } from './chaos-support.js';
import { usePostgres } from './postgres-support.js';

jest.setTimeout(180_000);

const postgres = usePostgres();
const children = new Set<ChildProcess>();
let script: Awaited<ReturnType<typeof compileFixture>>;

beforeAll(async () => {
  script = await compileFixture('test/services/postgres-charges.fixture.ts');
});
beforeEach(async () => {
  // The table has no unique key, so that a repeated charge shows as a second row.
  await postgres.admin.query('DROP TABLE IF EXISTS charges; CREATE TABLE charges (order_id int, receipt text)');
  await createIdempotencyTable(postgres.admin);
});
afterEach(killChargeServices);
afterAll(() => script.remove());

async function startChargeService(databasePort, port?) {
  port ??= await unusedPort();
  const child = fork(script.path, [String(port), String(databasePort)], { execArgv: [] });
  children.add(child.once('exit', () => children.delete(child)));
  expect((await Promise.race([once(child, 'message'), once(child, 'exit')]))[0]).toBe('listening');
  return port;
}

function killChargeServices() {
  return Promise.all([...children].map((child) => (child.kill('SIGKILL'), once(child, 'exit'))));
}

const readCharges = async () => (await postgres.admin.query('SELECT * FROM charges ORDER BY order_id')).rows;

async function postJson(send, url, body, headers = {}) {
  const init = { method: 'POST', headers: { 'Content-Type': 'application/json', ...headers } };
  const response = await send(url, { ...init, body: JSON.stringify(body) });
  return { status: response.status, ...(await response.json()) };
}

it('applies 100 concurrent repeats from three processes once at each isolation level', async () => {
  const ports: number[] = [];
  while (ports.length < 3) ports.push(await startChargeService(postgres.server.config.port));
  const sendCharge = (port, body, key?) =>
    postJson(fetch, `http://127.0.0.1:${port}/charges`, body, key === undefined ? {} : { 'Idempotency-Key': key });

  for (const [order, isolation] of ['read committed', 'repeatable read', 'serializable'].entries()) {
    const responses = await Promise.all(
      Array.from({ length: 100 }, (_, index) => sendCharge(ports[index % 3], { order, isolation }, isolation)),
    );
    const charges = await readCharges();
    expect(charges).toHaveLength(order + 1);
    expect(responses).toEqual(responses.map(() => ({ status: 201, receipt: charges[order].receipt })));
  }

  for (const [key, status, message] of [
    ['serializable', 422, 'was already used with a different payload'],
    ['', 400, 'is empty'],
    [undefined, 400, 'is missing'],
    ['k'.repeat(256), 400, 'has 256 characters, and the limit is 255'],
  ]) {
    const expected = { status, message: `The idempotency key ${message}` };
    expect(await sendCharge(ports[0], { order: 9 }, key)).toMatchObject(expected);
  }
});

it('makes 1,000 charges exactly once with cuts on both hops, and SIGKILL of the service and of PostgreSQL', async () => {
  const databaseProxy = await startChaosProxy(postgres.server.config.port);
  const port = await startChargeService(databaseProxy.port);
  const httpProxy = await startChaosProxy(port);
  const policy = new RetryPolicy({ maxAttempts: 1000, initialDelay: 2, maxDelay: 100, budget: false });
  const fetchWithKey = retryFetch(policy, { idempotencyKey: true });

  @Controller('checkouts')
  class CheckoutsController {
    @Post()
    createCheckout(@Body() body: any) {
      return postJson(fetchWithKey, `http://127.0.0.1:${httpProxy.port}/charges`, body);
    }
  }
  const module = await Test.createTestingModule({ controllers: [CheckoutsController] }).compile();
  const shop = module.createNestApplication({ logger: false });
  try {
    await shop.listen(0, '127.0.0.1');
    const url = `${await shop.getUrl()}/checkouts`;
    const restartService = () => killChargeServices().then(() => startChargeService(databaseProxy.port, port));
    const faults = { 200: restartService, 400: postgres.server.killServer, 600: restartService, 800: restartService };
    const received: object[] = [];
    let injections = Promise.resolve();
    const outcomes = await runOperations(1000, async (order) => {
      if (faults[order]) injections = injections.then(faults[order]);
      received[order] = { order_id: order, receipt: (await postJson(fetch, url, { order })).receipt };
    });
    await injections;

    process.stderr.write(`charges: ${httpProxy.cutCount} HTTP cuts, ${databaseProxy.cutCount} database cuts\n`);
    expect(new Set(outcomes)).toEqual(new Set(['done']));
    expect(await readCharges()).toEqual(received);
    expect(Math.min(httpProxy.cutCount, databaseProxy.cutCount)).toBeGreaterThan(10);
  } finally {
    await shop.close();
    await Promise.all([httpProxy.close(), databaseProxy.close()]);
  }
});

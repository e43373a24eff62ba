import { RetryPolicy } from 'nestjs-safe-retry';
import { retryFetch } from 'nestjs-safe-retry/http';
import type { DemoEnvironment } from './demo-environment.js';
import { ResponseDroppingProxy } from './response-dropping-proxy.js';
import { checkOutcome, startScenario } from './timeline.js';

/** Runs `placeOrder`, which rejects unless the shop responds with success, and returns its effects. */
async function countEffects(
  demo: DemoEnvironment,
  address: string,
  placeOrder: () => Promise<unknown>,
): Promise<object> {
  const { stock } = await demo.getKettleRow();
  await placeOrder();
  return { sold: stock - (await demo.getKettleRow()).stock, mails: demo.mail.getCounts(address).copies };
}

export async function runLostResponse(demo: DemoEnvironment): Promise<void> {
  startScenario('A retryFetch client loses the response to its order');
  const proxy = new ResponseDroppingProxy();
  const baseUrl = await proxy.start(await demo.app.getUrl());
  const fetchWithKey = retryFetch(new RetryPolicy({ name: 'customer', initialDelay: 100 }), { idempotencyKey: true });
  const address = 'ida@example.test';
  proxy.dropResponseTo('POST /orders');
  const effects = await countEffects(demo, address, () =>
    demo.placeOrder([address], { send: (path, init) => fetchWithKey(new URL(path, baseUrl), init) }),
  );
  proxy.stop();
  checkOutcome(
    'the retry has the same Idempotency-Key, and succeeds with one order and one mail',
    { lost: proxy.droppedCount, ...effects },
    { lost: 1, sold: 1, mails: 1 },
  );
}

export async function runLostCommit(demo: DemoEnvironment): Promise<void> {
  startScenario("The shop loses the database's response to COMMIT");
  const address = 'jon@example.test';
  const retryCount = demo.countRetries('database');
  demo.databaseProxy.dropResponseTo('COMMIT');
  const effects = await countEffects(demo, address, () => demo.placeOrder([address]));
  checkOutcome(
    'the shop looks up the outcome, and succeeds without a retry, with one order and one mail',
    { lost: demo.databaseProxy.droppedCount, retries: demo.countRetries('database') - retryCount, ...effects },
    { lost: 1, retries: 0, sold: 1, mails: 1 },
  );
}

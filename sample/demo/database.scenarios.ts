import type { DemoEnvironment } from './demo-environment.js';
import { checkOutcome, logEvent, startScenario, waitUntil } from './timeline.js';

/** Keeps the database down until `work` has been retried twice. */
async function runDuringOutage<T>(demo: DemoEnvironment, policy: string, work: () => Promise<T>): Promise<T> {
  await demo.database.stop();
  logEvent('database', 'is down');
  const before = demo.countRetries(policy);
  const recovery = waitUntil('the shop retries', () => demo.countRetries(policy) >= before + 2)
    .then(() => demo.database.start())
    .then(() => logEvent('database', 'is up'));
  const [result] = await Promise.all([work(), recovery]);
  return result;
}

export async function runLateDatabase(demo: DemoEnvironment): Promise<void> {
  startScenario('The database comes up late');
  await runDuringOutage(demo, 'start-up', () => demo.app.listen(0, '127.0.0.1'));
  checkOutcome('the shop waited for it, and has started', (await demo.sendRequest('/health')).status, 200);
}

export async function runDatabaseRestart(demo: DemoEnvironment): Promise<void> {
  startScenario('The database restarts as an order arrives');
  const before = await demo.getKettleRow();
  const headers = { 'Idempotency-Key': 'order-of-gus' };
  await runDuringOutage(demo, 'database', () => demo.placeOrder(['gus@example.test'], { headers }));
  checkOutcome('the order is saved', before.stock - (await demo.getKettleRow()).stock, 1);
  logEvent('customer', 'sends the order again, with the same Idempotency-Key');
  await demo.placeOrder(['gus@example.test'], { headers });
  const totals = { sold: before.stock - (await demo.getKettleRow()).stock, ...demo.mail.getCounts('gus@example.test') };
  checkOutcome('it is still one order and one mail', totals, { sold: 1, sends: 1, copies: 1 });
}

import { setTimeout as sleep } from 'node:timers/promises';
import { MAX_CONCURRENT, type DemoEnvironment } from './demo-environment.js';
import { checkOutcome, logEvent, startScenario, waitUntil } from './timeline.js';

async function listProducts(demo: DemoEnvironment): Promise<{ status: number; retryAfter: number }> {
  const { status, headers } = await demo.sendRequest('/products');
  const retryAfter = Number(headers.get('Retry-After'));
  logEvent('customer', `GET /products: ${status}${retryAfter ? `, Retry-After: ${retryAfter}` : ''}`);
  return { status, retryAfter };
}

export async function runOverload(demo: DemoEnvironment): Promise<void> {
  startScenario('A slow mail server raises in-flight requests to the limit');
  const { bodyFaults } = demo.mail;
  const { promise: released, resolve: release } = Promise.withResolvers<void>();
  bodyFaults.push(...Array.from({ length: MAX_CONCURRENT }, () => released));
  const orders = bodyFaults.map((_fault, index) => demo.placeOrder([`slow${index + 1}@example.test`]));
  await waitUntil('the mails are blocked', () => bodyFaults.length === 0);
  logEvent('mail', `blocks ${orders.length} orders, which is the shop's limit`);

  const shed = await listProducts(demo);
  checkOutcome('GET /products is shed with 503 and Retry-After', [shed.status, shed.retryAfter > 0], [503, true]);
  const { confirmation } = await demo.placeOrder(['hal@example.test']);
  checkOutcome('an order is critical, and still served', confirmation, { 'hal@example.test': 'sent' });

  release();
  await Promise.all([...orders, sleep(shed.retryAfter * 1000)]);
  checkOutcome('GET /products succeeds again', (await listProducts(demo)).status, 200);
}

import type { DemoEnvironment } from './demo-environment.js';
import { checkOutcome, startScenario, waitUntil } from './timeline.js';

/** Places an order, and returns the reported delivery status with the mail server's counts for `address`. */
async function getOrderOutcome(demo: DemoEnvironment, address: string): Promise<object> {
  const { confirmation } = await demo.placeOrder([address]);
  return { reported: confirmation?.[address], ...demo.mail.getCounts(address) };
}

export async function runBusyMailServer(demo: DemoEnvironment): Promise<void> {
  startScenario('The mail server is busy, twice');
  demo.mail.bodyFaults.push('451 try again', '451 try again');
  const outcome = await getOrderOutcome(demo, 'ann@example.test');
  checkOutcome('three sends, and the mail arrives exactly once', outcome, { reported: 'sent', sends: 3, copies: 1 });
}

export async function runUnknownMailbox(demo: DemoEnvironment): Promise<void> {
  startScenario('The mailbox does not exist');
  demo.mail.recipientFaults.set('bob@example.test', ['550 no such user']);
  const outcome = await getOrderOutcome(demo, 'bob@example.test');
  checkOutcome('a 550 is not retried', outcome, { reported: 'failed', sends: 1, copies: 0 });
}

export async function runDisconnectAfterBody(demo: DemoEnvironment): Promise<void> {
  startScenario("The connection is cut after the mail's body");
  demo.mail.bodyFaults.push('cut');
  const outcome = await getOrderOutcome(demo, 'cat@example.test');
  checkOutcome('a mail that may have arrived is not sent again', outcome, { reported: 'unknown', sends: 1, copies: 1 });
}

export async function runGreylisting(demo: DemoEnvironment): Promise<void> {
  startScenario(`One of two recipients is greylisted, and waits ${process.env.REDIS_URL ? 'in BullMQ' : 'in memory'}`);
  const { mail } = demo;
  mail.recipientFaults.set('eve@example.test', ['450 greylisted', '450 greylisted']);
  await demo.placeOrder(['dan@example.test', 'eve@example.test']);
  await waitUntil('the deferred mail arrives', () => mail.getCounts('eve@example.test').copies);
  checkOutcome(
    'only the deferred recipient gets more sends',
    ['dan@example.test', 'eve@example.test'].map((address) => mail.getCounts(address)),
    [
      { sends: 1, copies: 1 },
      { sends: 3, copies: 1 },
    ],
  );
}

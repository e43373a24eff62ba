// `npm run demo`: drives the application through real faults, and exits with 1 if a check fails.
import { runDatabaseRestart, runLateDatabase } from './database.scenarios.js';
import { runOverload } from './load.scenarios.js';
import { runBusyMailServer, runDisconnectAfterBody, runGreylisting, runUnknownMailbox } from './mail.scenarios.js';
import { DemoEnvironment } from './demo-environment.js';
import { runLostCommit, runLostResponse } from './order.scenarios.js';
import { runRateLimit, runRemotePause, runWrappedError } from './supplier.scenarios.js';
import { checkOutcome, printSummary, startScenario } from './timeline.js';

async function checkTotals({ database, mail, orderIds: ordered }: DemoEnvironment): Promise<void> {
  startScenario('Totals');
  const { rows } = await database.data.query<{ id: string }>('SELECT id FROM shop_orders');
  checkOutcome(
    `each of the ${ordered.size} orders is saved once`,
    rows.map(({ id }) => id).sort(),
    [...ordered].sort(),
  );
  const copies = mail.inbox.map(({ recipient, subject }) => `${recipient} ${subject}`);
  checkOutcome(`none of the ${copies.length} stored mails is a duplicate`, copies, [...new Set(copies)]);
}

const scenarios = [
  runLateDatabase,
  runBusyMailServer,
  runUnknownMailbox,
  runDisconnectAfterBody,
  runGreylisting,
  runDatabaseRestart,
  runLostResponse,
  runLostCommit,
  runRateLimit,
  runRemotePause,
  runWrappedError,
  runOverload,
  checkTotals,
];

// It fires only if something keeps the process alive, so a timer or a socket that is left open fails the demo too.
setTimeout(() => {
  console.error('The demo did not end by itself. Still open:', process.getActiveResourcesInfo());
  process.exit(1);
}, 90_000).unref();

console.log('A Nest shop runs against injected faults in PostgreSQL, SMTP and HTTP servers on loopback.');
const demo = new DemoEnvironment();
await demo.start();
for (const runScenario of scenarios) await runScenario(demo);
await demo.stop();
process.exitCode = printSummary();

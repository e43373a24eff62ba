import { expect, it, jest } from '@jest/globals';
import { createTransport } from 'nodemailer';
import { RetryPolicy } from '../../lib/index.js';
import { trackDelivery } from '../../lib/nodemailer/index.js';
import { inTransaction } from '../../lib/pg/index.js';
import { startPostgres } from '../support/postgres.js';
import { startSmtpMock } from '../support/smtp-mock.js';
import { runOperations, startChaosProxy } from './chaos-support.js';

jest.setTimeout(180_000);

const createPolicy = (maxAttempts) => new RetryPolicy({ maxAttempts, initialDelay: 2, maxDelay: 50, budget: false });

/** Asserts that `outcomes` agree with `appliedIds`, and returns the number of ambiguous outcomes. */
function expectAccurateOutcomes(label: string, outcomes: string[], appliedIds: number[], cutCount: number) {
  const applied = new Set(appliedIds);
  const getIds = (outcome) => [...outcomes.keys()].filter((id) => outcomes[id] === outcome);
  const [done, ambiguous] = [getIds('done'), getIds('ambiguous')];
  const appliedButFailed = [...applied].filter((id) => outcomes[id] !== 'done');
  process.stderr.write(
    `${label}: ${cutCount} cuts, ${done.length} of ${outcomes.length} done, ${ambiguous.length} ambiguous ` +
      `(${appliedButFailed.length} of them applied), ${appliedIds.length - applied.size} applied twice\n`,
  );
  expect(appliedIds.length).toBe(applied.size);
  expect(done.filter((id) => !applied.has(id))).toEqual([]);
  // Every failure that was safe to retry was retried.
  expect(outcomes.filter((outcome) => outcome !== 'done' && outcome !== 'ambiguous')).toEqual([]);
  expect(ambiguous.length).toBeLessThan(cutCount);
  return { ambiguousCount: ambiguous.length, appliedButFailedCount: appliedButFailed.length };
}

/** Runs 1,000 transfers. With `crash`, the server is crashed during every 150th COMMIT. */
async function runTransfers(label: string, crash?: 'killBackend' | 'killServer') {
  const postgres = await startPostgres();
  const proxy = await startChaosProxy(postgres.config.port);
  const { getAction } = proxy;
  let [commitCount, cutCommitCount, crashes] = [0, 0, Promise.resolve()];
  proxy.getAction = (chunk) => {
    const action = getAction(chunk);
    if (!chunk.includes('COMMIT')) return action;
    if (action === 'cut-after') cutCommitCount++;
    if (!crash || ++commitCount % 150 !== 0) return action;
    crashes = crashes.then(() => postgres[crash]());
    // This transaction is still open when the server crashes.
    return 'drop';
  };
  try {
    const pool = postgres.pool({ port: proxy.port });
    // The ledger has no unique key, so that a repeated transfer shows as a second row.
    await postgres.pool({ maxUses: 1 }).query(`CREATE TABLE ledger (transfer int);
      CREATE TABLE accounts (id int PRIMARY KEY, balance int); INSERT INTO accounts SELECT generate_series(0, 49), 0`);
    const createTransfer = (id) => async (client) => {
      await client.query('UPDATE accounts SET balance = balance - 1 WHERE id = $1', [id % 50]);
      await client.query('UPDATE accounts SET balance = balance + 1 WHERE id = $1', [(id * 7 + 1) % 50]);
      await client.query('INSERT INTO ledger VALUES ($1)', [id]);
    };
    const policy = createPolicy(crash ? 1000 : 30);
    const outcomes = await runOperations(1000, (id) =>
      policy.execute(() => inTransaction(pool, createTransfer(id), { isolation: 'serializable' })),
    );
    await crashes;

    const admin = postgres.pool();
    const appliedIds = (await admin.query('SELECT transfer FROM ledger')).rows.map((row) => row.transfer);
    expect((await admin.query('SELECT sum(balance)::int FROM accounts')).rows).toEqual([{ sum: 0 }]);
    expect(pool.idleCount).toBe(pool.totalCount);
    expect(cutCommitCount).toBeGreaterThan(0);
    return expectAccurateOutcomes(label, outcomes, appliedIds, proxy.cutCount);
  } finally {
    await postgres.close();
    await proxy.close();
  }
}

it('completes 1,000 transfers over cut connections, with none ambiguous', async () => {
  expect(await runTransfers('transfers')).toMatchObject({ ambiguousCount: 0 });
});

it.each(['killBackend', 'killServer'] as const)('reports only committed transfers as done with %s', async (crash) => {
  const { ambiguousCount } = await runTransfers(`transfers with ${crash}`, crash);
  // At most the ten concurrent transfers of each crash.
  expect(ambiguousCount).toBeLessThan(80);
});

it.each([false, true])('sends 500 mails over cut connections (pool: %p)', async (pool) => {
  const smtp = await startSmtpMock();
  const proxy = await startChaosProxy(smtp.port);
  const mailer = trackDelivery(createTransport({ host: '127.0.0.1', port: proxy.port, pool }));
  try {
    const mail = { from: 'shop@example.test', to: 'a@example.test', text: 'Thank you' };
    const policy = createPolicy(10);
    const outcomes = await runOperations(500, (id) =>
      policy.execute(() => mailer.sendMail({ ...mail, subject: String(id) })),
    );
    const deliveredIds = smtp.delivered.map(({ subject }) => Number(subject));
    const counts = expectAccurateOutcomes(pool ? 'pooled mails' : 'mails', outcomes, deliveredIds, proxy.cutCount);
    expect(counts.appliedButFailedCount).toBeGreaterThan(0);
  } finally {
    mailer.close();
    await proxy.close();
    await smtp.close();
  }
});

// `npm run bench:postgres`: the latency of a one-statement transaction, on the server that DATABASE_URL names.
import { randomUUID } from 'node:crypto';
import { median } from 'd3-array';
import { createIdempotencyTable, inTransaction } from 'nestjs-safe-retry/pg';
import pg from 'pg';

const ROUND_COUNT = 9;
const CALLS_PER_ROUND = 300;
const STORED_KEY_COUNT = 1_000_000;

const connectionString = process.env.DATABASE_URL;
if (!connectionString) throw new Error('Set DATABASE_URL. The benchmark creates and drops a schema in that database.');
const schema = `bench_${randomUUID().replaceAll('-', '')}`;
const pool = new pg.Pool({ connectionString, max: 1, options: `-c search_path=${schema}` });

const work = async (client: pg.PoolClient): Promise<unknown> =>
  (await client.query('UPDATE counters SET n = n + $1', [1])).rowCount;
const runKeyed = (key: string): Promise<unknown> =>
  inTransaction(pool, work, { idempotency: { scope: 'bench', key, payload: { amount: 1 } } });

async function runPlain(): Promise<void> {
  const client = await pool.connect();
  await client.query('BEGIN');
  await work(client);
  await client.query('COMMIT');
  client.release();
}

const subjects: Record<string, () => Promise<unknown>> = {
  'Plain pg': runPlain,
  '`commitStatusTimeout: 0`': () => inTransaction(pool, work, { commitStatusTimeout: 0 }),
  'Default options': () => inTransaction(pool, work),
  'A new idempotency key': () => runKeyed(randomUUID()),
  'A repeated key': () => runKeyed('repeated'),
};

/** Returns the median microseconds per call of each subject. The subjects take turns, so that drift affects all. */
async function measureSubjects(): Promise<Map<string, number>> {
  const samples = new Map<string, number[]>();
  for (let round = 0; round < ROUND_COUNT; round++) {
    for (const [name, run] of Object.entries(subjects)) {
      const start = performance.now();
      for (let count = 0; count < CALLS_PER_ROUND; count++) await run();
      samples.getOrInsert(name, []).push(((performance.now() - start) * 1000) / CALLS_PER_ROUND);
    }
  }
  return new Map(samples.entries().map(([name, values]) => [name, Math.round(median(values)!)]));
}

await pool.query(`CREATE SCHEMA ${schema}; CREATE TABLE counters AS SELECT 0 AS n`);
try {
  await createIdempotencyTable(pool);
  const emptyTable = await measureSubjects();
  await pool.query(`INSERT INTO safe_retry_idempotency_keys
    SELECT 'bench', md5(n::text), 1, '', '{}', now() + interval '1 day' FROM generate_series(1, ${STORED_KEY_COUNT}) n`);
  const fullTable = await measureSubjects();
  console.log('| Transaction | Empty key table | A million keys |\n| --- | ---: | ---: |');
  for (const [name, latency] of emptyTable) console.log(`| ${name} | ${latency} µs | ${fullTable.get(name)} µs |`);
} finally {
  await pool.query(`DROP SCHEMA ${schema} CASCADE`);
  await pool.end();
}

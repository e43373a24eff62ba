import { touchYoungGeneration } from './clock.js';
import { suites } from './suites/index.js';
import type { WorkerResult, WorkerTask } from './table.js';

const { table, subject, rows } = JSON.parse(process.argv[2]!) as WorkerTask;
const found = Object.values(suites)
  .flat()
  .find(({ title }) => title === table)!;
const workerResult: WorkerResult = {};
for (const { name, measure } of found.rows.filter((row) => rows.includes(row.name))) {
  // Collect the previous row's garbage, so that this row does not pay for it.
  if (name !== rows[0]) gc!();
  touchYoungGeneration();
  workerResult[name] = await measure(subject).catch(String);
}
// Exit explicitly, because some rows leave calls in backoff.
process.stdout.write(JSON.stringify(workerResult), () => process.exit());

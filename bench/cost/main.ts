import { execFileSync, spawnSync } from 'node:child_process';
import { availableParallelism, cpus } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { render, type Results } from './report.js';
import { suites } from './suites/index.js';
import { type WorkerResult, type WorkerTask, getSubjects, type Table } from './table.js';

const SUITES = [...Object.keys(suites), 'http'];
const USAGE = `Usage: npm run bench -- [suite...] [--rows REGEX] [--subjects REGEX] [--rounds 3]
Suites: ${SUITES.join(', ')}. With none, all of them run.`;
/** On a busy machine, a background compiler thread would still run after the warm-up and add to the CPU time. */
const SYNCHRONOUS_COMPILATION = '--no-concurrent-recompilation';
/** The young generation is fixed at the size that it reaches in a busy server, so it never grows during a sample. */
const NODE_FLAGS = ['--expose-gc', SYNCHRONOUS_COMPILATION, '--min-semi-space-size=16', '--max-semi-space-size=16'];
const PROCESS_TIMEOUT_MS = 180_000;

function exitWithUsage(message: string): never {
  console.error(`${message}\n${USAGE}`);
  process.exit(2);
}

function parseArguments() {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: { rows: { type: 'string' }, subjects: { type: 'string' }, rounds: { type: 'string', default: '3' } },
  });
  const unknown = positionals.find((name) => !SUITES.includes(name));
  if (unknown) throw new Error(`There is no suite "${unknown}".`);
  if (!/^[1-9]\d*$/.test(values.rounds)) throw new Error('--rounds takes a whole number from 1.');
  const all = values.rows || values.subjects ? Object.keys(suites) : SUITES;
  return {
    names: positionals.length > 0 ? positionals : all,
    rows: new RegExp(values.rows ?? '', 'i'),
    subjects: new RegExp(values.subjects ?? '', 'i'),
    rounds: Number(values.rounds),
  };
}

function filterTable(table: Table, rowPattern: RegExp, subjectPattern: RegExp): Table {
  const isSelected = (subject: string): boolean => subjectPattern.test(subject);
  const rows = table.rows
    .filter(({ name }) => rowPattern.test(name))
    .map((row) => ({
      ...row,
      librarySubjects: row.librarySubjects.filter(isSelected),
      peers: row.peers?.filter(isSelected) ?? [],
    }));
  return { ...table, rows: rows.filter(({ librarySubjects, peers }) => librarySubjects.length + peers.length > 0) };
}

function runProcess(task: WorkerTask): WorkerResult {
  const args = [...NODE_FLAGS, join(import.meta.dirname, 'worker.js'), JSON.stringify(task)];
  try {
    return JSON.parse(execFileSync(process.execPath, args, { encoding: 'utf8', timeout: PROCESS_TIMEOUT_MS }));
  } catch {
    return Object.fromEntries(task.rows.map((row) => [row, 'the worker process crashed or timed out']));
  }
}

/** Subjects are interleaved within each round, so that a slow period of the machine affects all of them. */
function measure(table: Table, rounds: number): Results {
  const results: Results = new Map(table.rows.flatMap(getSubjects).map((subject) => [subject, []]));
  for (let round = 0; round < rounds; round++) {
    for (const [subject, workerResults] of results) {
      const rows = table.rows.filter((row) => getSubjects(row).includes(subject)).map(({ name }) => name);
      const workerResult = runProcess({ table: table.title, subject, rows });
      workerResults.push(workerResult);
      for (const row of rows.filter((name) => typeof workerResult[name] !== 'number')) {
        console.error(`${subject} failed at "${row}": ${workerResult[row]}`);
        process.exitCode = 1;
      }
    }
  }
  return results;
}

let parsedArguments: ReturnType<typeof parseArguments>;
try {
  parsedArguments = parseArguments();
} catch (error) {
  exitWithUsage((error as Error).message);
}
const { names, rows, subjects, rounds } = parsedArguments;
const tables = names
  .flatMap((name) => suites[name] ?? [])
  .map((table) => filterTable(table, rows, subjects))
  .filter((table) => table.rows.length > 0);
if (tables.length === 0 && !names.includes('http')) exitWithUsage('No row matches.');

console.log(`Node ${process.versions.node}, ${availableParallelism()} cores of ${cpus()[0]?.model.trim()}. Times are CPU time.
Each result is from the best of ${rounds} rounds, with the range of all in brackets. Where a row has a bare call, the other results
are what a subject adds to it. Ratios are to the row's best peer, or to the same subject at 10,000 calls.\n`);
for (const table of tables) console.log(render(table, measure(table, rounds)));
if (names.includes('http') && spawnSync('npm run bench:http', { shell: true, stdio: 'inherit' }).status !== 0) {
  process.exitCode = 1;
}

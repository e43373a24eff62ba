import { getEventListeners } from 'node:events';
import type { AddressInfo } from 'node:net';
import { setInterval, setTimeout } from 'node:timers';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { RetryControl, type RetryEvent, RetryService, RetryTimeoutError } from 'nestjs-safe-retry';
import { startSoakApplication } from './application.js';
import { Client } from './client.js';
import { createSeededRandom } from './random.js';
import { startServer } from './server.js';
import { Counters } from './counters.js';
import { Consumer } from './consumer.js';
import { watchTimers } from './timers.js';
import { HttpDependency } from './http.js';
import { Job, jobStorage, violations } from './job.js';
import { POLICIES, type PolicyName } from './policies.js';
import { CALLER_COUNT, LoadGenerator } from './load-generator.js';

/** After each round, all calls settle and leaks are checked. The first round fills the caches and the partition map. */
const CALLS_PER_ROUND = 100_000;
/** A shorter run has no heap to compare with, and may miss a rare cause. */
const MIN_CALLS_FOR_ALL_CHECKS = 2 * CALLS_PER_ROUND;
const MAX_HEAP_GROWTH_BYTES = 2e6;
const MAX_STALL_MS = 20_000;
const DEFERRAL_SAMPLE_INTERVAL_MS = 500;
const EXIT_TIMEOUT_MS = 3000;
/** The run fails unless each of these causes occurred at least once. */
const REQUIRED_CAUSES = [
  ...['max-attempts', 'budget', 'not-idempotent', 'already-emitted', 'aborted', 'shutdown'],
  ...['attemptTimeout', 'total-timeout', 'paused', 'feature-blocked'],
  ...['circuit-open', 'adaptive-throttle', 'queue-full', 'queue-timeout', 'rate-limit'],
  ...['nested', 'idleTimeout', 'hedge', 'observed POST', 'deferral', 'denial after deferral'],
];

function parseArguments(): { calls: number; seed: number } {
  const { values } = parseArgs({
    options: { calls: { type: 'string', default: '1000000' }, seed: { type: 'string', default: '1' } },
  });
  const [calls, seed] = [Number(values.calls), Number(values.seed)];
  if (Number.isInteger(calls) && calls > 0 && Number.isInteger(seed) && globalThis.gc) return { calls, seed };
  console.error('Usage: npm run bench:soak -- [--calls 1000000] [--seed 1]');
  process.exit(2);
}

function checkInvariant(isSatisfied: boolean, message: string): void {
  if (isSatisfied) return;
  console.error(`FAILED: ${message}`);
  process.exitCode = 1;
}

function exitWithFailure(message: string): never {
  checkInvariant(false, message);
  process.exit();
}

const { calls, seed } = parseArguments();
process.on('unhandledRejection', (reason) => checkInvariant(false, `an unhandled rejection: ${String(reason)}`));
process.on('warning', (warning) => checkInvariant(false, `a warning: ${warning.message}`));
process.on('exit', (code) => console.log(code === 0 ? 'Passed, and the process exited by itself.' : 'Failed.'));

const timers = watchTimers();
const server = await startServer(createSeededRandom(seed));
const client = new Client((server.address() as AddressInfo).port);
const http = new HttpDependency(createSeededRandom(seed + 2), (invariant) => violations.add(invariant));
await http.start();
const app = await startSoakApplication();
const retry = app.get(RetryService);
const loadGenerator = new LoadGenerator(app, client, http, createSeededRandom(seed + 1));

const events = new Counters();
const causes = new Counters();
retry.events$.subscribe((event) => {
  events.add(event.type);
  if (event.type === 'hedge') causes.add('hedge');
  if ('reason' in event) causes.add(event.reason);
  if ('error' in event && event.error instanceof RetryTimeoutError) causes.add(event.error.limit);
  checkCallEvent(event);
});
setInterval(() => {
  if (retry.stats().some(({ budget }) => budget?.queued)) causes.add('deferral');
}, DEFERRAL_SAMPLE_INTERVAL_MS).unref();

/** The event of a call is emitted in that call's async context, which identifies its job. */
function checkCallEvent(event: RetryEvent): void {
  const isFailure = event.type === 'give-up' || event.type === 'refusal';
  if (!isFailure && event.type !== 'retry' && event.type !== 'hedge') return;
  const job = jobStorage.getStore();
  if (job?.options.policy !== event.policy) return violations.add('an event had the async context of another call');
  if (job.isSettled) violations.add(`a ${event.type} event followed the settlement of its call`);
  if (isFailure) job.failureEventCount++;
  if (isFailure && event.reason === 'budget' && !POLICIES[event.policy as PolicyName].budget)
    causes.add('denial after deferral');
  if (!('evidence' in event && event.evidence?.startsWith('POST'))) return;
  causes.add('observed POST');
  if (!job.options.usesHttp) violations.add('a call was charged with the HTTP request of another call');
}

let progress = '';
setInterval(() => {
  const now = `${loadGenerator.inFlightCount} calls are in flight and ${client.pending} requests pending, of ${loadGenerator.started} calls`;
  if (now === progress) exitWithFailure(`no progress for ${MAX_STALL_MS} ms: ${now}`);
  progress = now;
}, MAX_STALL_MS).unref();

/** Cancelled attempts keep their concurrency permits until the server responds, and inner calls can outlive theirs. */
async function waitForPendingRequests(): Promise<void> {
  do await sleep(10);
  while (client.pending + http.pendingCount + loadGenerator.inFlightCount > 0);
}

function checkForLeaks(): void {
  checkInvariant(Job.openGeneratorCount === 0, `${Job.openGeneratorCount} generators were not closed`);
  for (const stats of retry.stats()) {
    const counts = [stats.openCalls, stats.budget?.queued, stats.concurrency?.running, stats.concurrency?.queued];
    checkInvariant(!counts.some(Boolean), `a policy still holds a call or a permit: ${JSON.stringify(stats)}`);
  }
  checkInvariant(timers.size === 0, `${timers.size} timers are left`);
  checkInvariant(
    getEventListeners(Consumer.longLivedSignal, 'abort').length === 0,
    'a listener is left on a long-lived signal',
  );
}

/** Closes the application while calls are running, queued and in backoff. */
async function closeUnderLoad(): Promise<void> {
  app.get(RetryControl).apply({ delayFactor: 1000 });
  for (let count = 0; count < CALLER_COUNT; count++) void loadGenerator.call();
  await sleep(100);
  console.log(`Closing the application with ${loadGenerator.inFlightCount} calls in flight.`);
  await app.close();
  await waitForPendingRequests();
  checkForLeaks();
  client.close();
  http.close();
  server.close();
}

const startedAt = performance.now();
const heaps: number[] = [];
while (loadGenerator.started < calls) {
  await loadGenerator.runUpTo(Math.min(loadGenerator.started + CALLS_PER_ROUND, calls));
  await waitForPendingRequests();
  checkForLeaks();
  http.appliedIds.clear();
  gc!();
  heaps.push(process.memoryUsage().heapUsed);
  const seconds = ((performance.now() - startedAt) / 1000).toFixed(0);
  console.log(
    `${loadGenerator.started.toLocaleString('en')} calls, ${seconds} s, heap ${(heaps.at(-1)! / 1e6).toFixed(1)} MB`,
  );
}
await closeUnderLoad();

const growth = heaps.at(-1)! - heaps[0]!;
console.log(`Seed ${seed}: ${client.requestCount.toLocaleString('en')} TCP requests, ${client.resetCount} connections reset, ${http.requestCount.toLocaleString('en')} HTTP requests.
Inner calls: ${loadGenerator.innerCallCount.toLocaleString('en')}
Entry points: ${String(loadGenerator.entryPoints)}
Settlements: ${String(loadGenerator.settlements)}
Events: ${String(events)}
Causes: ${String(causes)}`);
checkInvariant(violations.size === 0, String(violations));
checkInvariant(!events.has('fault'), 'the library reported a hook error');
if (calls >= MIN_CALLS_FOR_ALL_CHECKS) {
  console.log(`Heap growth after the first round: ${(growth / 1e6).toFixed(2)} MB`);
  checkInvariant(growth <= MAX_HEAP_GROWTH_BYTES, `the heap grew by over ${MAX_HEAP_GROWTH_BYTES / 1e6} MB`);
  for (const cause of REQUIRED_CAUSES) checkInvariant(causes.has(cause), `the cause "${cause}" never occurred`);
} else console.log(`The heap and the causes are checked only from --calls ${MIN_CALLS_FOR_ALL_CHECKS}.`);

setTimeout(
  () => exitWithFailure(`the process is kept alive by: ${process.getActiveResourcesInfo().join(', ')}`),
  EXIT_TIMEOUT_MS,
).unref();

import { Logger } from '@nestjs/common';
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { type RetryOptions, RetryPolicy } from 'nestjs-safe-retry';
import { retryFetch } from 'nestjs-safe-retry/http';
import type { CapacityMessage } from './server.js';

const [CAPACITY, CALLS_PER_SECOND, CLIENT_COUNT] = [200, 140, 4];
const [WARM_UP_MS, FAULT_MS] = [3000, 12_000];
const STRATEGIES: Record<string, RetryOptions> = {
  default: {},
  'no retry': { maxAttempts: 1 },
  'plain backoff': { budget: false },
};

/** Sends calls at a steady rate through a fault, and for `recoveryPeriodMs` after it. */
async function runScenario(
  options: RetryOptions,
  faultyCapacity: number,
  recoveryPeriodMs: number,
): Promise<Record<string, string>> {
  const server = fork(new URL('server.js', import.meta.url));
  const [url] = (await once(server, 'message')) as [string];
  const setCapacity = async (capacity: number): Promise<number> => {
    server.send({ capacity } satisfies CapacityMessage);
    return ((await once(server, 'message')) as [number])[0];
  };
  const clients = Array.from({ length: CLIENT_COUNT }, () =>
    retryFetch(new RetryPolicy({ ...options, attemptTimeout: '1s' })),
  );
  await setCapacity(CAPACITY);

  const start = performance.now();
  const getElapsedMs = (): number => performance.now() - start;
  const calls: Promise<boolean>[] = [];
  let lastSlowCallAt = 0;
  const makeCall = async (startedAt: number): Promise<boolean> => {
    const response = await clients[calls.length % CLIENT_COUNT]!(url).catch(() => undefined);
    if (!response?.ok || getElapsedMs() - startedAt > 1000) lastSlowCallAt = Math.max(lastSlowCallAt, startedAt);
    return response?.ok ?? false;
  };
  const sendCallsUntil = async (end: number): Promise<void> => {
    for (; getElapsedMs() < end; await sleep(5)) {
      while (calls.length < (getElapsedMs() * CALLS_PER_SECOND) / 1000) calls.push(makeCall(getElapsedMs()));
    }
  };

  await sendCallsUntil(WARM_UP_MS);
  await setCapacity(faultyCapacity);
  await sendCallsUntil(WARM_UP_MS + FAULT_MS);
  const requestsInFault = await setCapacity(CAPACITY);
  await sendCallsUntil(WARM_UP_MS + FAULT_MS + recoveryPeriodMs);
  const results = await Promise.all(calls);
  server.disconnect();

  const recovery = Math.max(0, lastSlowCallAt - WARM_UP_MS - FAULT_MS);
  return {
    'load in the fault': `${(requestsInFault / ((FAULT_MS * CALLS_PER_SECOND) / 1000)).toFixed(2)}x`,
    'time to recover':
      recovery > recoveryPeriodMs - 1000 ? `over ${recoveryPeriodMs / 1000} s` : `${(recovery / 1000).toFixed(1)} s`,
    success: `${((100 * results.filter(Boolean).length) / results.length).toFixed(1)}%`,
  };
}

const selectedFault = process.argv[2];
Logger.overrideLogger(false);
console.log(
  `${CALLS_PER_SECOND} calls/s from ${CLIENT_COUNT} policies to a server of ${CAPACITY}/s, with a 1 s timeout.`,
);
for (const [fault, capacity, recoveryPeriodMs] of [
  ['Outage', 0, 10_000],
  ['Overload', CAPACITY / 2, 30_000],
] as const) {
  if (selectedFault && selectedFault !== fault.toLowerCase()) continue;
  const table: Record<string, object> = {};
  for (const [name, options] of Object.entries(STRATEGIES))
    table[name] = await runScenario(options, capacity, recoveryPeriodMs);
  console.log(`\n${fault} of ${FAULT_MS / 1000} s`);
  console.table(table);
}

import { setTimeout as sleep } from 'node:timers/promises';
import { inspect, isDeepStrictEqual, stripVTControlCharacters } from 'node:util';
import type { LoggerService } from '@nestjs/common';

const WAIT_TIMEOUT_MS = 10_000;
const counters = { scenarioCount: 0, checkCount: 0, failureCount: 0 };

export function startScenario(title: string): void {
  console.log(`\n${++counters.scenarioCount}. ${title}`);
}

export function logEvent(source: string, message: string): void {
  console.log(`${process.uptime().toFixed(2).padStart(8)} s  ${source.padEnd(8)}  ${message}`);
}

export function checkOutcome(description: string, actual: unknown, expected: unknown = true): void {
  counters.checkCount++;
  if (isDeepStrictEqual(actual, expected)) return logEvent('ok', description);
  counters.failureCount++;
  logEvent('FAILED', `${description}: expected ${inspect(expected)}, got ${inspect(actual)}`);
}

/** Prints the result, and returns the exit code. */
export function printSummary(): number {
  const { checkCount, failureCount } = counters;
  console.log(
    failureCount ? `\n${failureCount} of ${checkCount} checks failed.` : `\nAll ${checkCount} checks passed.`,
  );
  return failureCount ? 1 : 0;
}

export async function waitUntil(description: string, predicate: () => unknown): Promise<void> {
  const deadline = performance.now() + WAIT_TIMEOUT_MS;
  while (!(await predicate())) {
    if (performance.now() > deadline)
      throw new Error(`Timed out after ${WAIT_TIMEOUT_MS} ms waiting until ${description}`);
    await sleep(20);
  }
}

function forwardLog(message: unknown, ...rest: unknown[]): void {
  logEvent(rest.at(-1) === 'Retry' ? 'retry' : 'shop', stripVTControlCharacters(String(message)));
}

/** Puts the application's warnings on the timeline. The `retry` lines are the library's own, unchanged. */
export const timelineLogger: LoggerService = { log() {}, warn: forwardLog, error: forwardLog };

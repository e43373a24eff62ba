import { performance } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';

const POLL_INTERVAL_MS = 5;

/**
 * Polls `condition`, synchronous or asynchronous, on real timers, and returns its first truthy result. A condition that
 * throws is polled again, so it may contain `expect()` calls, followed by `return true`.
 *
 * Rejects after `timeoutMs`, also if a call of `condition` is still pending. The error quotes the condition's source
 * and its last result or error.
 */
export async function waitUntil(condition, timeoutMs = 20_000) {
  const deadline = performance.now() + timeoutMs;
  const controller = new AbortController();
  const expired = sleep(timeoutMs, undefined, { signal: controller.signal }).catch(() => undefined);
  let lastOutcome = 'Its first call did not settle.';
  const poll = async () => {
    try {
      const result = await condition();
      if (result) return result;
      lastOutcome = `It last returned ${result}.`;
    } catch (error: any) {
      lastOutcome = `It last threw: ${error?.message ?? error}`;
    }
  };
  try {
    while (performance.now() < deadline) {
      const result = await Promise.race([poll(), expired]);
      if (result) return result;
      await sleep(POLL_INTERVAL_MS);
    }
  } finally {
    controller.abort();
  }
  throw new Error(`waitUntil timed out after ${timeoutMs} ms on: ${condition}\n${lastOutcome}`);
}

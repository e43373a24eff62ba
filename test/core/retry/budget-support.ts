import { createFailure, createHttpError } from '../../support/failures.js';
import { advanceTime, sleep, trackPromise } from '../../support/time.js';
import { getResultReason } from '../limiters/support.js';

/** A dependency whose `mode` and `latencyMs` a test changes. It counts first attempts and retries. */
export function createDependency(mode: 'up' | 'down' | 'timeout' = 'down') {
  const dependency = {
    mode,
    latencyMs: 10,
    timeoutMs: 900,
    callCount: 0,
    retryTimes: [] as number[],
    createOperation() {
      let attemptCount = 0;
      return async () => {
        const { mode, latencyMs, timeoutMs } = dependency;
        if (attemptCount++ === 0) dependency.callCount++;
        else dependency.retryTimes.push(performance.now());
        await sleep(mode === 'timeout' ? timeoutMs : latencyMs);
        if (mode !== 'up') throw mode === 'timeout' ? createHttpError(504) : createFailure('transient');
      };
    },
  };
  return dependency;
}

/** Starts one call every `intervalMs` for `durationMs`, and returns their tracked results with `startedAt`. */
export async function sendCalls(startCall, durationMs, intervalMs = 50) {
  const results: any[] = [];
  for (let elapsedMs = 0; elapsedMs < durationMs; elapsedMs += intervalMs) {
    results.push(Object.assign(trackPromise(startCall()), { startedAt: performance.now() }));
    await advanceTime(intervalMs);
  }
  return results;
}

export const getDistinctReasons = (results) => [...new Set(results.map(getResultReason))];
export const getDuration = ({ at, startedAt }) => at - startedAt;

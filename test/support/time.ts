import { afterEach, beforeEach, jest } from '@jest/globals';
import { uniformFloat64 } from 'pure-rand/distribution/uniformFloat64';
import { xoroshiro128plus } from 'pure-rand/generator/xoroshiro128plus';
import { setRandom } from './internals.js';

/** Installs fake timers for each test of the file. Sockets keep working, because only timers and clocks are faked. */
export function useFakeTimers() {
  beforeEach(() => {
    jest.useFakeTimers({ doNotFake: ['nextTick', 'queueMicrotask', 'setImmediate'] });
  });
  afterEach(() => {
    jest.useRealTimers();
  });
}

/** Seeds the library's random source for each test of the file. */
export function useSeededJitter(seed = 1) {
  beforeEach(() => {
    const generator = xoroshiro128plus(seed);
    setRandom(() => uniformFloat64(generator));
  });
  afterEach(() => {
    setRandom();
  });
}

export const advanceTime = (ms) => jest.advanceTimersByTimeAsync(ms);

/** Records the `state`, `value`, `error` and settlement time (`at`) of `promise` without awaiting it. */
export function trackPromise(promise) {
  const tracked: any = { state: 'pending' };
  promise.then(
    (value) => Object.assign(tracked, { state: 'resolved', value, at: performance.now() }),
    (error) => Object.assign(tracked, { state: 'rejected', error, at: performance.now() }),
  );
  return tracked;
}

/** Subscribes to `stream` and records the same fields as `trackPromise`, and also `values`. */
export function trackObservable(stream) {
  const tracked: any = { state: 'pending', values: [] };
  tracked.subscription = stream.subscribe({
    next: (value) => tracked.values.push(value),
    error: (error) => Object.assign(tracked, { state: 'rejected', error, at: performance.now() }),
    complete: () => Object.assign(tracked, { state: 'resolved', value: tracked.values.at(-1), at: performance.now() }),
  });
  return tracked;
}

/** Runs all timers, and returns the tracked result of `promise`. */
export async function runTimersAndTrack(promise) {
  const tracked = trackPromise(promise);
  await jest.runAllTimersAsync();
  return tracked;
}

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

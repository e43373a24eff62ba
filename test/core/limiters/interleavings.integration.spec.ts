import { expect, it, jest } from '@jest/globals';
import * as fc from 'fast-check';
import { RetryPolicy } from '../../../lib/index.js';
import { createSeededRandom } from '../../../lib/simulator/random.js';
import { createFlakyOperation } from '../../support/failures.js';
import { getStats, setRandom } from '../../support/internals.js';
import { advanceTime, runTimersAndTrack, trackPromise, useFakeTimers, useSeededJitter } from '../../support/time.js';
import { OUTCOMES, ENTRY_POINTS, ConcurrencyHarness } from './concurrency-harness.js';
import { getResultReason, createSlowOperation, createArray } from './support.js';

useFakeTimers();
useSeededJitter();

const PARTITIONS = [undefined, 'a'];
const oneOf = fc.constantFrom;
const optional = (arbitrary) => fc.option(arbitrary, { nil: undefined, freq: 2 });
const durationMs = oneOf(50, 400, 2000);

/** Limits and durations are small, so that 60 steps can reach every state of every limiter. */
const policies = fc.record({
  maxAttempts: oneOf(1, 2, 4, Infinity),
  initialDelay: oneOf(0, 50, 300),
  maxDelay: oneOf(300, 2000),
  idempotent: fc.boolean(),
  attemptTimeout: optional(durationMs),
  totalTimeout: optional(durationMs),
  maxRetryAfter: oneOf(500, 60_000),
  beforeRetry: oneOf(undefined, () => Promise.resolve()),
  fallback: oneOf(undefined, () => 'fallback value'),
  retryOnResult: oneOf(undefined, (value) => value === 'not yet'),
  budget: fc.oneof(fc.boolean(), fc.record({ burst: oneOf(1, 3), maxWait: oneOf(0, 400, 5000), strict: fc.boolean() })),
  adaptiveThrottle: optional(fc.record({ k: oneOf(1, 2), window: durationMs })),
  circuitBreaker: optional(fc.record({ minCalls: oneOf(1, 3), window: durationMs, openFor: durationMs })),
  concurrency: optional(fc.record({ limit: oneOf(1, 2, 3), queue: oneOf(0, 2, 100), maxWait: oneOf(0, 400, 2000) })),
  shareRetryAfter: fc.boolean(),
  hedging: optional(fc.record({ delay: oneOf(0, 40, 300), maxHedges: oneOf(1, 2), maxExtraLoad: oneOf(1) })),
  idleTimeout: optional(durationMs),
});

const request = fc.record({
  entryPoint: oneOf(...Object.keys(ENTRY_POINTS)),
  partition: oneOf(undefined, ...PARTITIONS),
  priority: oneOf('critical', 'normal', 'background'),
  hasSignal: fc.boolean(),
  synchronousOutcomes: fc.array(optional(oneOf(...OUTCOMES)), { maxLength: 2 }),
});
const step = fc.oneof(
  { weight: 5, arbitrary: fc.record({ start: request }) },
  { weight: 4, arbitrary: fc.record({ settle: oneOf('transient', ...OUTCOMES), index: fc.nat(9) }) },
  { weight: 2, arbitrary: fc.record({ cancel: oneOf('abort', 'unsubscribe'), index: fc.nat(9) }) },
  { weight: 4, arbitrary: fc.record({ waitMs: oneOf(0, 0, 50, 350, 1000) }) },
);
const scenarios = fc.record({
  // Unlimited attempts with no delay would need thousands of steps to reach a budget refill.
  options: policies.filter(({ maxAttempts, initialDelay }) => maxAttempts < Infinity || initialDelay > 0),
  steps: fc.array(step, { maxLength: 60, size: 'max' }),
  finishMode: oneOf('succeeding', 'cancelling'),
  seed: fc.nat(),
});

const getItem = (items, index) => [...items][index % [...items].length];
const createPartitionedPolicy = (options) => new RetryPolicy({ ...options, partitionBy: (call) => call.partition });

function expectNoResourcesIfIdle(harness) {
  if (harness.inFlightCalls.length > 0 || harness.running.size > 0) return;
  expect(jest.getTimerCount()).toBe(0);
  const { openCalls, budget, concurrency } = getStats(harness.policy);
  expect([openCalls, budget?.queued, concurrency?.running, concurrency?.queued].filter(Boolean)).toEqual([]);
}

/** Runs `steps`, and then settles every call that is still in flight. */
async function runScenario({ options, steps, finishMode, seed }) {
  jest.clearAllTimers();
  setRandom(createSeededRandom(seed));
  const harness = new ConcurrencyHarness(createPartitionedPolicy(options), options);
  for (const { start, settle, cancel, index, waitMs } of steps) {
    if (start) harness.start(start);
    if (settle) getItem(harness.running, index)?.settle(settle);
    if (cancel) getItem(harness.inFlightCalls, index)?.[cancel]();
    if (waitMs === undefined) continue;
    await advanceTime(waitMs);
    expectNoResourcesIfIdle(harness);
  }
  if (finishMode === 'cancelling') harness.inFlightCalls.forEach((call) => (call.abort(), call.unsubscribe()));
  for (let round = 0; round < 2000 && harness.inFlightCalls.length + harness.running.size > 0; round++) {
    if (harness.running.size === 0) jest.advanceTimersToNextTimer();
    for (const attempt of [...harness.running]) attempt.settle('ok');
    await new Promise(setImmediate);
  }
  await advanceTime(0);
  return harness;
}

const assertProperty = (numRuns, check) => fc.assert(fc.asyncProperty(scenarios, check), { seed: 1, numRuns });

it('settles each call once, within its limits and in its own async context, and leaks no resource', () =>
  assertProperty(1000, async (scenario) => {
    const harness = await runScenario(scenario);
    for (const call of harness.calls) call.expectSettled();
    expect(harness.violations).toEqual([]);
    expectNoResourcesIfIdle(harness);
  }));

it('admits calls up to the full concurrency limit after 3 s of successful traffic', () =>
  assertProperty(200, async (scenario) => {
    const { policy } = await runScenario(scenario);
    for (let tick = 0; tick < 6; tick++) {
      for (const partition of PARTITIONS) trackPromise(policy.execute(createFlakyOperation(0), { partition }));
      await advanceTime(500);
    }
    const limit = scenario.options.concurrency?.limit;
    for (const partition of PARTITIONS) {
      const operation = createSlowOperation(10);
      const results = createArray(4, () => trackPromise(policy.execute(operation, { partition })));
      expect(operation.callTimes).toHaveLength(limit ?? 4);
      await jest.runAllTimersAsync();
      expect(getResultReason(results[0])).toBe('ok');
    }
  }));

it('leaks no budget token: after 1 h and 20 successes, it retries a batch like a new policy', () =>
  assertProperty(100, async (scenario) => {
    async function getAttemptCounts(policy) {
      setRandom(createSeededRandom(scenario.seed));
      await advanceTime(3_600_000);
      for (let count = 0; count < 20; count++) await policy.execute(createFlakyOperation(0));
      const operations = createArray(12, () => createFlakyOperation(1));
      await runTimersAndTrack(Promise.allSettled(operations.map((operation) => policy.execute(operation))));
      return operations.map((operation) => operation.callTimes.length);
    }
    // These two limiters use windows whose boundaries depend on the policy's age.
    const options = { ...scenario.options, adaptiveThrottle: undefined, circuitBreaker: undefined, hedging: undefined };
    const { policy } = await runScenario({ ...scenario, options });
    expect(await getAttemptCounts(policy)).toEqual(await getAttemptCounts(createPartitionedPolicy(options)));
  }));

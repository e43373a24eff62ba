import { describe, expect, it, jest } from '@jest/globals';
import { Readable } from 'node:stream';
import { concat, NEVER, Observable, of, timer, map, defer } from 'rxjs';
import { backoffRetry, Retryable, RetryConfigError, RetryPolicy } from '../../../lib/index.js';
import { ENTRY_POINTS } from '../../support/entry-points.js';
import { createFailure, neverSettle } from '../../support/failures.js';
import { getStats } from '../../support/internals.js';
import { startApplicationWithPolicy } from '../../support/policies.js';
import {
  advanceTime,
  runTimersAndTrack,
  sleep,
  trackObservable,
  trackPromise,
  useFakeTimers,
} from '../../support/time.js';
import { createArray, getResultReason } from '../limiters/support.js';

useFakeTimers();

const HEDGED = { idempotent: true, hedging: { delay: 100 }, initialDelay: 1000, jitter: 'none' } as const;
const createPolicy = (options = {}) => new RetryPolicy({ ...HEDGED, ...options });

/** Attempt n takes `steps[n - 1][0]` ms, and then returns or throws `steps[n - 1][1]`. Later attempts never settle. */
function createScriptedOperation(...steps: [number, unknown][]) {
  const operation = async (attempt?) => {
    const [durationMs, result] = steps[operation.callTimes.push(performance.now()) - 1] ?? [Infinity];
    operation.signals.push(attempt?.signal);
    await (durationMs === Infinity ? neverSettle() : sleep(durationMs));
    if (result instanceof Error) throw result;
    return result;
  };
  operation.callTimes = [] as number[];
  operation.signals = [] as AbortSignal[];
  return operation;
}

describe.each(ENTRY_POINTS)('hedging through %s', (_name, call) => {
  it.each([
    [
      'the hedge, if it succeeds first',
      [
        [1000, 'first'],
        [50, 'hedge'],
      ],
      'hedge',
      150,
      [0, 100],
    ],
    [
      'the first attempt, if it succeeds first',
      [
        [120, 'first'],
        [50, 'hedge'],
      ],
      'first',
      120,
      [0, 100],
    ],
    ['a fast attempt without a hedge', [[99, 'first']], 'first', 99, [0]],
    [
      'the first attempt after a permanent failure of the hedge',
      [
        [500, 'first'],
        [10, createFailure('permanent')],
      ],
      'first',
      500,
      [0, 100],
    ],
    [
      'the hedge after a failure of the first attempt',
      [
        [110, createFailure('transient')],
        [300, 'hedge'],
      ],
      'hedge',
      400,
      [0, 100],
    ],
    [
      'a retry, after both have failed',
      [
        [110, createFailure('transient')],
        [50, createFailure('transient')],
        [5, 'retry'],
      ],
      'retry',
      2155,
      [0, 100, 2150],
    ],
  ])('returns the result of %s', async (_description, steps: any, value, at, callTimes) => {
    const operation = createScriptedOperation(...steps);
    expect(await runTimersAndTrack(call(createPolicy(), operation))).toMatchObject({ value, at });
    expect(operation.callTimes).toEqual(callTimes);
  });

  it('lets the hedge continue when the first attempt exceeds attemptTimeout', async () => {
    const operation = createScriptedOperation([Infinity, 'first'], [150, 'hedge']);
    expect(await runTimersAndTrack(call(createPolicy({ attemptTimeout: 200 }), operation))).toMatchObject({
      value: 'hedge',
      at: 250,
    });
  });

  it('ends all attempts at totalTimeout, with one give-up', async () => {
    const onGiveUp = jest.fn();
    const policy = createPolicy({ totalTimeout: 300, onGiveUp });
    const result = await runTimersAndTrack(call(policy, createScriptedOperation()));
    expect([getResultReason(result), result.at, onGiveUp.mock.calls.length]).toEqual(['total-timeout', 300, 1]);
    expect(getStats(policy).openCalls).toBe(0);
  });

  it.each([
    ['maxAttempts is 1', { maxAttempts: 1 }],
    ['the call is not idempotent', { idempotent: false }],
    ['concurrency has no permit', { concurrency: 1 }],
    ['rateLimit has no permit', { rateLimit: { limit: 1, interval: '1s' } }],
  ])('skips the hedge, and still returns the result, if %s', async (_description, options) => {
    const operation = createScriptedOperation([500, 'first'], [1, 'hedge']);
    const policy = createPolicy(options);
    expect(await runTimersAndTrack(call(policy, operation))).toMatchObject({ value: 'first', at: 500 });
    expect([operation.callTimes, getStats(policy).concurrency?.queued ?? 0]).toEqual([[0], 0]);
  });

  it('starts up to maxHedges, and counts them against maxAttempts', async () => {
    for (const [maxAttempts, expected] of [
      [4, 3],
      [2, 2],
    ]) {
      const operation = createScriptedOperation([5000, 'first']);
      await runTimersAndTrack(call(createPolicy({ maxAttempts, hedging: { delay: 100, maxHedges: 2 } }), operation));
      expect(operation.callTimes).toHaveLength(expected!);
    }
  });

  it('does not count losers against the circuit breaker', async () => {
    const policy = createPolicy({ circuitBreaker: { minCalls: 1, failureRate: 0.1 } });
    await runTimersAndTrack(call(policy, createScriptedOperation([500, createFailure('transient')], [1, 'hedge'])));
    expect(getStats(policy)).toMatchObject({ circuitBreaker: { state: 'closed' }, failuresInARow: 0 });
  });
});

it("aborts the loser's signal and not the winner's", async () => {
  const operation = createScriptedOperation([Infinity, 'first'], [1, 'hedge']);
  await runTimersAndTrack(createPolicy().execute(operation));
  expect(operation.signals.map(({ aborted }) => aborted)).toEqual([true, false]);
});

it("aborts every attempt with the caller's signal", async () => {
  const [operation, controller] = [createScriptedOperation(), new AbortController()];
  const result = trackPromise(createPolicy().execute(operation, { signal: controller.signal }));
  await advanceTime(150);
  controller.abort();
  await advanceTime(0);
  expect([getResultReason(result), ...operation.signals.map(({ aborted }) => aborted)]).toEqual([
    'aborted',
    true,
    true,
  ]);
});

it('does not hedge a call that reads idempotencyKey', async () => {
  const operation = createScriptedOperation([500, 'first']);
  await runTimersAndTrack(createPolicy().execute((attempt) => attempt.idempotencyKey && operation()));
  expect(operation.callTimes).toEqual([0]);
});

it('does not hedge a method that has a stream argument', async () => {
  const operation = createScriptedOperation([500, 'first']);
  class Storage {
    @Retryable(HEDGED)
    async upload(_body) {
      return operation();
    }
  }
  await runTimersAndTrack(new Storage().upload(Readable.from(['data'])));
  expect(operation.callTimes).toEqual([0]);
});

it('cancels the body of a Response that a loser returns late', async () => {
  const responses = [new Response('first'), new Response('hedge')];
  const { value } = await runTimersAndTrack(
    createPolicy().execute(createScriptedOperation([500, responses[0]], [1, responses[1]])),
  );
  expect([value, ...responses.map(({ bodyUsed }) => bodyUsed)]).toEqual([responses[1], true, false]);
});

it('delivers the values of only the stream that emits first, and unsubscribes from the other', async () => {
  const teardown = jest.fn();
  const sources = [new Observable(() => teardown), concat(timer(10).pipe(map(() => 'a')), of('b'), NEVER)];
  const result = trackObservable(defer(() => sources.shift()!).pipe(backoffRetry(createPolicy())));
  await advanceTime(1000);
  expect([result.values, teardown.mock.calls.length]).toEqual([['a', 'b'], 1]);
});

it('settles once if the first attempt emits while the hedge is subscribing', async () => {
  const [subscribers, teardown] = [[] as any[], jest.fn()];
  const source = new Observable((subscriber) => {
    if (subscribers.push(subscriber) === 2) subscribers[0].next('first');
    if (subscribers.length === 2) subscriber.next('hedge');
    return teardown;
  });
  const policy = createPolicy({ concurrency: 5 });
  const result = trackObservable(source.pipe(backoffRetry(policy)));
  await advanceTime(100);
  expect([result.values, teardown.mock.calls.length, getStats(policy).concurrency!.running]).toEqual([['first'], 1, 1]);
});

describe('the load limit', () => {
  async function countHedges(policy, callCount, operation) {
    let attemptCount = 0;
    for (let index = 0; index < callCount; index += 10) {
      for (const _ of createArray(10, Number))
        trackPromise(policy.execute((attempt) => (attemptCount++, operation(attempt))));
      await advanceTime(500);
    }
    return attemptCount - callCount;
  }

  it('is half of maxExtraLoad, when every hedge loses', async () => {
    const hedgeCount = await countHedges(createPolicy(), 1000, () => sleep(400));
    expect(hedgeCount).toBeGreaterThan(22);
    expect(hedgeCount).toBeLessThanOrEqual(28);
  });

  it('is maxExtraLoad of the successful calls plus 3, when every hedge wins', async () => {
    const operation = ({ number }) => sleep(number === 1 ? 400 : 1);
    const hedgeCount = await countHedges(createPolicy(), 1000, operation);
    expect(hedgeCount).toBeGreaterThan(45);
    expect(hedgeCount).toBeLessThanOrEqual(53);
  });

  it('is 3 hedges in all, when no attempt succeeds', async () => {
    const policy = createPolicy({ neverRetryOn: 'transient', budget: false });
    expect(
      await countHedges(policy, 1000, () => sleep(400).then(() => Promise.reject(createFailure('transient')))),
    ).toBe(3);
  });
});

it('follows the recent latency if delay is not set', async () => {
  const policy = createPolicy({ hedging: true });
  const getHedgeDelay = async () => {
    const operation = createScriptedOperation([10_000, 'first'], [1, 'hedge']);
    await runTimersAndTrack(policy.execute(operation));
    return operation.callTimes[1]! - operation.callTimes[0]!;
  };
  expect(await getHedgeDelay()).toBeNaN();
  for (const latencyMs of [200, 20]) {
    for (let count = 0; count < 300; count++) await runTimersAndTrack(policy.execute(() => sleep(latencyMs)));
    expect(await getHedgeDelay()).toBe(latencyMs + 1);
  }
});

it('does not raise the automatic delay when more attempts stall than its quantile excludes', async () => {
  const policy = createPolicy({ hedging: true });
  let result;
  for (let count = 1; count <= 1000; count++) {
    const isStalled = count > 100 && count % 25 === 0;
    const operation = createScriptedOperation([isStalled ? 10_000 : 20, 'first'], [20, 'hedge']);
    result = await runTimersAndTrack(policy.execute(operation).then(() => performance.now() - operation.callTimes[0]!));
  }
  expect(result.value).toBe(41);
});

it('reports a hedge as an event, and in stats()', async () => {
  const { policy, retry } = await startApplicationWithPolicy(HEDGED);
  const events = trackObservable(retry.events$).values;
  await runTimersAndTrack(policy.execute(createScriptedOperation([500, 'first'], [1, 'hedge'])));
  expect(events).toEqual([{ type: 'hedge', policy: 'mail', attempt: 2, delay: 100 }]);
  expect(retry.stats()).toMatchObject([{ hedging: { hedges: 1, wins: 1 } }]);
});

it('is allowed at a call site, parses text, and rejects an invalid value', async () => {
  const policy = new RetryPolicy().with({
    idempotent: true,
    hedging: { delay: ' 0.1S ', maxHedges: '1', maxExtraLoad: '0.5' },
  });
  expect(await runTimersAndTrack(policy.execute(createScriptedOperation([500, 'first'], [1, 'hedge'])))).toMatchObject({
    at: 101,
  });
  expect(() => createPolicy({ hedging: { maxExtraLoad: 5 } })).toThrow(RetryConfigError);
});

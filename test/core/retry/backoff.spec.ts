import { describe, expect, it } from '@jest/globals';
import { computeRetryDelay } from '../../../lib/core/retry/retry-decision.js';
import { getGiveUpInfo, RetryPolicy } from '../../../lib/index.js';
import { createFailingOperation, createFailure, createFlakyOperation } from '../../support/failures.js';
import { getResolvedPolicy } from '../../support/internals.js';
import { useEvents } from '../../support/logs.js';
import { runTimersAndTrack, useFakeTimers, useSeededJitter } from '../../support/time.js';

useFakeTimers();
useSeededJitter();
const events = useEvents();

/** Returns `count` samples of the retry delay that follows attempt number `usedAttemptCount`. */
function sampleDelays(
  options,
  usedAttemptCount,
  { count = 2000, retryAfter = undefined as any, remainingTime = Infinity, previousDelay = 0 } = {},
) {
  const policy: any = getResolvedPolicy(new RetryPolicy({ maxAttempts: Infinity, ...options }));
  const progress = { usedAttemptCount, previousDelay, remainingTime, restrictions: undefined };
  return Array.from(
    { length: count },
    () => computeRetryDelay(policy, { kind: 'unknown', retryAfter }, progress) as number,
  );
}

function expectToSpanRange(values, min, max) {
  const tolerance = (max - min) / 50 + 1;
  expect(Math.min(...values)).toBeGreaterThanOrEqual(min);
  expect(Math.min(...values)).toBeLessThan(min + tolerance);
  expect(Math.max(...values)).toBeLessThanOrEqual(max);
  expect(Math.max(...values)).toBeGreaterThan(max - tolerance);
}

const JITTER_MODES = ['proportional', 'full', 'equal', 'decorrelated', { add: '500ms' }];

describe('the backoff schedule', () => {
  it('starts at 500 ms and doubles up to 30 s by default', () => {
    const schedule = [1, 2, 3, 6, 7, 8].map(
      (usedAttemptCount) => sampleDelays({ jitter: 'none' }, usedAttemptCount, { count: 1 })[0],
    );
    expect(schedule).toEqual([500, 1000, 2000, 16_000, 30_000, 30_000]);
  });

  it('is a fixed interval with multiplier 1', () => {
    expect(sampleDelays({ jitter: 'none', multiplier: 1 }, 9, { count: 1 })).toEqual([500]);
  });

  it.each([
    [undefined, 1000, 3000],
    ['full', 0, 2000],
    ['equal', 1000, 2000],
    ['decorrelated', 1000, 4500],
    [{ add: '500ms' }, 2000, 2500],
  ])('randomizes a 2 s delay with jitter %j between %i and %i ms', (jitter, min, max) => {
    expectToSpanRange(sampleDelays({ initialDelay: '1s', jitter }, 2, { previousDelay: 1500 }), min, max);
  });

  it('limits the first decorrelated delay to three times initialDelay', () => {
    expectToSpanRange(sampleDelays({ jitter: 'decorrelated' }, 1), 500, 1500);
  });

  it.each([
    [{ initialDelay: 100, maxDelay: 200, jitter: { add: '5s' } }, 100, 200],
    [{ initialDelay: 200, maxDelay: 200, jitter: { add: 50 } }, 150, 200],
    [{ initialDelay: 200, maxDelay: 200, jitter: 'decorrelated' }, 100, 200],
  ])('keeps the delay for %j between %i and %i ms', (options, min, max) => {
    expectToSpanRange(sampleDelays(options, 1), min, max);
  });

  describe.each(JITTER_MODES)('with jitter %j', (jitter) => {
    it.each([1023, 1024, 1025, 1026, 1027, 1_000_000])(
      'returns finite, varied delays up to maxDelay at attempt %i',
      (usedAttemptCount) => {
        const delays = sampleDelays({ jitter }, usedAttemptCount, { count: 200, previousDelay: 30_000 });
        expect(delays.every((delayMs) => delayMs >= 0 && delayMs <= 30_000)).toBe(true);
        expect(new Set(delays).size).toBeGreaterThan(100);
        expect(
          sampleDelays({ jitter, initialDelay: 0 }, usedAttemptCount, { count: 50 }).every(
            (delayMs) => delayMs >= 0 && delayMs <= 500,
          ),
        ).toBe(true);
      },
    );

    it('neither exceeds maxDelay nor clusters at it', () => {
      const delays = sampleDelays({ jitter, initialDelay: 200, maxDelay: '2s' }, 20, {
        count: 10_000,
        previousDelay: 2000,
      });
      expect(Math.max(...delays)).toBeLessThanOrEqual(2000);
      expect(delays.filter((delayMs) => delayMs >= 1990).length).toBeLessThan(300);
    });
  });

  it('derives each decorrelated delay from the previous delay', async () => {
    await runTimersAndTrack(
      new RetryPolicy({ jitter: 'decorrelated', initialDelay: 10, maxAttempts: 60 }).execute(createFailingOperation()),
    );
    const delays = events('retry').map(({ delay }) => delay);
    delays.slice(1).forEach((delay, index) => expect(delay).toBeLessThanOrEqual(delays[index] * 3));
    expect(Math.max(...delays)).toBeGreaterThan(30);
  });
});

describe('a custom backoff function', () => {
  it.each([50, 0])('stops at maxAttempts when it always returns %i', async (delayMs) => {
    const operation = createFailingOperation();
    await runTimersAndTrack(new RetryPolicy({ maxAttempts: 3, backoff: () => delayMs }).execute(operation));
    expect(events('retry').map(({ delay }) => delay)).toEqual([delayMs, delayMs]);
    expect(operation.callTimes).toHaveLength(3);
  });

  it('receives the attempt number and the failure, and is bounded by maxDelay and Retry-After', async () => {
    const received: unknown[] = [];
    const backoff = (attempt, { kind }) => (received.push([attempt, kind]), [Infinity, 10][attempt - 1]!);
    const operation = createFlakyOperation(2, (attempt) =>
      createFailure('throttled', attempt === 2 ? 5000 : undefined),
    );
    await runTimersAndTrack(new RetryPolicy({ backoff, maxDelay: '2s', jitter: 'none' }).execute(operation));
    expect(operation.callTimes).toEqual([0, 2000, 7000]);
    expect(received).toEqual([
      [1, 'throttled'],
      [2, 'throttled'],
    ]);
  });

  it.each([NaN, -1, undefined, 'soon'])(
    'is reported as a hook error when it returns %p, and the default delay is used',
    async (result) => {
      const operation = createFlakyOperation(1);
      await runTimersAndTrack(new RetryPolicy({ backoff: () => result as any, jitter: 'none' }).execute(operation));
      expect(operation.callTimes).toEqual([0, 500]);
      expect(events('fault')).toMatchObject([{ source: 'backoff' }]);
    },
  );
});

describe('a Retry-After delay', () => {
  it.each([30_000, 5000])('is a lower bound with upward jitter when maxDelay is %i ms', (maxDelay) => {
    expectToSpanRange(sampleDelays({ maxDelay }, 1, { retryAfter: 5000, count: 500 }), 5000, 6250);
  });

  it.each([0, 10])('of %i ms does not shorten the backoff delay', (retryAfter) => {
    expectToSpanRange(sampleDelays({}, 1, { retryAfter }), 250, 750);
  });

  it('gets less jitter when totalTimeout is near', () => {
    expectToSpanRange(sampleDelays({}, 1, { retryAfter: 8000, remainingTime: 9000 }), 8000, 8500);
  });

  it('is honoured when it equals maxRetryAfter', () => {
    expect(sampleDelays({ jitter: 'none' }, 1, { retryAfter: 60_000, count: 1 })).toEqual([60_000]);
  });

  it.each([
    [60_001, {}, 'max-retry-after'],
    [99_999_999_999_000, {}, 'max-retry-after'],
    [10_000, { totalTimeout: '10s' }, 'total-timeout'],
  ])(
    'of %i ms with %j ends the call immediately, and is reported in GiveUpInfo',
    async (retryAfter, options, reason) => {
      const result = await runTimersAndTrack(
        new RetryPolicy(options).execute(createFailingOperation(() => createFailure('throttled', retryAfter))),
      );
      expect(result.at).toBe(0);
      expect(getGiveUpInfo(result.error)).toMatchObject({ reason, retryAfter, attempts: 1 });
    },
  );
});

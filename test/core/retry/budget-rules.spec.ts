import { describe, expect, it } from '@jest/globals';
import { DeferringBudget } from '../../../lib/core/retry/deferring-budget.js';
import { UNTIMED } from '../../../lib/core/retry/retry-budget.js';
import { StrictBudget } from '../../../lib/core/retry/strict-budget.js';

// The other budget specs assert rates over whole outages. This one asserts each rule at its boundary.

const START_MS = 1_000_000;
const OPTIONS = { ratio: 0.25, burst: 10, maxWait: 10_000, strict: false };

/** With `random` at 0.5, the jitter factor is 1. */
function createBudget(options = {}, openCount = 10) {
  const state = { now: START_MS, openCount, consecutiveFailureCount: 1, random: 0.5, hasSpareHeap: true };
  const services: any = {
    clock: { now: () => state.now },
    random: () => state.random,
    hasSpareHeap: () => state.hasSpareHeap,
  };
  return { budget: new DeferringBudget({ ...OPTIONS, ...options }, state, services), state };
}

/** The budget paused at `START_MS`, and one call arrived `elapsedMs` later, which is the current time. */
function createPausedBudget(elapsedMs = 1000, options = {}, openCount = 10) {
  const { budget, state } = createBudget(options, openCount);
  budget.recordFailure(UNTIMED, false, true);
  state.now += elapsedMs;
  budget.recordArrival();
  return { budget, state };
}

function createCall(overrides = {}) {
  const call: any = {
    options: { maxAttempts: 4, maxDelay: 30_000 },
    attemptCount: 1,
    error: new Error('boom'),
    failure: { kind: 'transient' },
    previousDelay: 100,
    remainingTime: Infinity,
    predictDelay: () => undefined,
    retry: () => (call.decision = 'retry'),
    deny: () => (call.decision = 'deny'),
    deferRetry: (delayMs, onEnd) => Object.assign(call, { decision: delayMs, endDeferral: onEnd }),
    ...overrides,
  };
  return call;
}

/** Returns `'retry'`, `'deny'` or the duration of the deferral. */
function requestRetry(budget, call = createCall()) {
  budget.request(call);
  return call.decision;
}

function recordArrivals(budget, count) {
  for (let index = 0; index < count; index++) budget.recordArrival();
}

function recordSuccess({ budget, state }, latencyMs, isRetry = false) {
  const startedAt = budget.recordAttemptStart(isRetry);
  state.now += latencyMs;
  budget.recordSuccess(startedAt, isRetry);
}

describe('the tokens of the default budget', () => {
  it.each([
    ['a failed first attempt', false, false, 19],
    ['a failed retry', true, false, 18],
    ['a timeout', false, true, 10],
  ])('after %s', (_description, isRetry, isTimeout, expectedCount) => {
    const { budget } = createBudget({ burst: 20 });
    budget.recordFailure(UNTIMED, isRetry, isTimeout);
    expect(budget).toMatchObject({ tokenCount: expectedCount, isExhausted: false, isStrict: false });
    budget.recordSuccess(UNTIMED, false);
    expect(budget.tokenCount).toBe(20);
  });

  it('stay at or below burst during a pause, and each retry takes one', () => {
    const { budget } = createPausedBudget(1000, { burst: 2 });
    recordArrivals(budget, 500);
    budget.recordFailure(UNTIMED, true, true);
    expect([1, 2, 3].map(() => requestRetry(budget))).toEqual(['retry', 'retry', 1000]);
  });

  it('are not earned by arrivals outside a pause', () => {
    const fixture = createPausedBudget();
    recordSuccess(fixture, 10);
    fixture.budget.recordFailure(UNTIMED, false, false);
    fixture.budget.recordArrival();
    expect(fixture.budget).toMatchObject({ tokenCount: 9, isTimingCalls: true });
  });

  it('are restored when the last arrival is over 30 s old', () => {
    const { budget, state } = createPausedBudget();
    state.now += 30_000;
    expect(budget).toMatchObject({ isExhausted: true, tokenCount: 0.01 });
    state.now++;
    expect(budget).toMatchObject({ isExhausted: false, tokenCount: 10 });
    budget.recordArrival();
    expect(budget).toMatchObject({ isExhausted: false, tokenCount: 10, isTimingCalls: false });
  });

  it('are not restored by an arrival before a pause', () => {
    const { budget } = createBudget();
    budget.recordFailure(UNTIMED, false, false);
    budget.recordArrival();
    expect(budget.tokenCount).toBe(9);
  });
});

describe('the latency of attempts', () => {
  it('is measured for retries, and for first attempts only after a pause has started', () => {
    const { budget } = createBudget();
    expect([budget.recordAttemptStart(false), budget.recordAttemptStart(true)]).toEqual([UNTIMED, START_MS]);
    expect(createPausedBudget(0.5).budget.recordAttemptStart(false)).toBe(START_MS);
  });

  it('is unknown for an attempt that started before the pause, so its success does not end the pause', () => {
    const { budget } = createPausedBudget();
    budget.recordSuccess(UNTIMED, false);
    expect(budget.isExhausted).toBe(true);
  });

  it.each([
    ['first attempt', false, 0.25],
    ['retry', true, 0],
  ])('above the limit pauses the budget, where a slow %s (isRetry: %p) earns %d', (_name, isRetry, expectedCount) => {
    const fixture = createPausedBudget();
    recordSuccess(fixture, 10);
    recordSuccess(fixture, 101, isRetry);
    expect(fixture.budget).toMatchObject({ isExhausted: true, tokenCount: expectedCount });
  });

  it.each([
    ['a slow success', 10, (budget, startedAt) => budget.recordSuccess(startedAt, false)],
    ['a timeout', 9, (budget, startedAt) => budget.recordFailure(startedAt, false, true)],
  ])('of a later, fast attempt excuses %s, which leaves %d tokens', (_description, expectedCount, recordOutcome) => {
    const fixture = createPausedBudget();
    const startedAt = fixture.budget.recordAttemptStart(false);
    fixture.state.now += 500;
    recordSuccess(fixture, 10);
    recordOutcome(fixture.budget, startedAt);
    expect(fixture.budget).toMatchObject({ isExhausted: false, tokenCount: expectedCount });
  });

  it('does not excuse a timeout whose start time is unknown', () => {
    const fixture = createPausedBudget();
    recordSuccess(fixture, 10);
    fixture.budget.recordFailure(UNTIMED, false, true);
    expect(fixture.budget.isExhausted).toBe(true);
  });

  it('gets no limit from a failure that is not a timeout', () => {
    const fixture = createPausedBudget();
    fixture.budget.recordFailure(fixture.state.now - 10, true, false);
    recordSuccess(fixture, 5000);
    expect(fixture.budget.isExhausted).toBe(false);
  });

  it.each([true, false])('keeps its limit after 30 s only while retries are deferred (%p)', (isDeferring) => {
    const fixture = createPausedBudget();
    fixture.budget.recordFailure(fixture.state.now - 900, true, true);
    if (isDeferring) requestRetry(fixture.budget);
    recordSuccess(fixture, 20_000);
    fixture.budget.recordArrival();
    recordSuccess(fixture, 20_000);
    expect(fixture.budget.isExhausted).toBe(isDeferring);
  });
});

describe('the duration of a deferral', () => {
  const endless = { maxAttempts: Infinity, maxDelay: 1000 };

  it.each([
    ['the age of the pause', 2000, {}, 2000],
    ['at least the previous delay', 50, {}, 100],
    ['at least 1 ms', 0, { previousDelay: 0 }, 1],
    ['at most half of the remaining time', 2000, { remainingTime: 600 }, 300],
    ['at most maxWait, if maxDelay is short', 25_000, { options: endless }, 10_000],
    ['at most 3 times maxDelay, if that is longer', 25_000, { options: { ...endless, maxDelay: 5000 } }, 15_000],
    ['at least half of the earlier deferrals', 200, { deferral: { totalMs: 3000, attemptCount: 0 } }, 1500],
    ['the rest of maxWait', 5000, { deferral: { totalMs: 9000, attemptCount: 0 } }, 1000],
    ['not limited by maxWait with endless attempts', 8000, { options: endless, deferral: { totalMs: 9000 } }, 8000],
  ])('is %s', (_description, elapsedMs, overrides, expectedMs) => {
    expect(requestRetry(createPausedBudget(elapsedMs).budget, createCall(overrides))).toBe(expectedMs);
  });

  it.each([
    [0, 500],
    [1, 1500],
  ])('has jitter: a random value of %d gives %d ms', (random, expectedMs) => {
    const { budget, state } = createPausedBudget();
    state.random = random;
    expect(requestRetry(budget)).toBe(expectedMs);
  });

  it('adds up to maxWait, and then the retry is denied', () => {
    const { budget } = createPausedBudget(4000);
    const call = createCall();
    expect([1, 2, 3, 4].map(() => requestRetry(budget, call))).toEqual([4000, 4000, 2000, 'deny']);
  });

  it.each([
    ['its delays', {}, 200 + 400],
    ['at least 1 ms for each delay', { previousDelay: 0 }, 2],
    ['its delays and its timeouts', { failure: { kind: 'ambiguous', status: 504 } }, 2400],
  ])("exceeds maxWait up to the call's own schedule, which is %s", (_description, overrides, expectedMs) => {
    const { budget, state } = createPausedBudget(5000, { maxWait: 0 });
    budget.recordFailure(state.now - 900, true, true);
    const predictDelay = (attemptCount, previousDelay) => (attemptCount <= 2 ? 2 * previousDelay : undefined);
    const call = createCall({ predictDelay, ...overrides });
    expect([requestRetry(budget, call), requestRetry(budget, call)]).toEqual([expectedMs, 'deny']);
  });

  it('includes the duration of the latest timed failure for each scheduled attempt', () => {
    const { budget, state } = createPausedBudget(5000, { maxWait: 0 });
    budget.recordFailure(state.now - 40, true, false);
    budget.recordFailure(UNTIMED, false, false);
    expect(requestRetry(budget, createCall({ predictDelay: (count) => (count === 1 ? 100 : undefined) }))).toBe(140);
  });

  it.each([
    ['the dependency responds', 0, 999, {}, 'retry'],
    ['the dependency still fails', 1, 999, {}, 'deny'],
    ['the schedule is within maxWait', 0, 1000, {}, 'deny'],
    ['the call timed out', 0, 999, { failure: { kind: 'ambiguous', status: 504 } }, 'deny'],
  ])('ends with a final attempt or a denial if %s', (_description, failureCount, maxWait, overrides, expected) => {
    const { budget, state } = createPausedBudget(5000, { maxWait });
    state.consecutiveFailureCount = failureCount;
    const call = createCall({ predictDelay: (count) => (count === 1 ? 1000 : undefined), ...overrides });
    expect([requestRetry(budget, call), requestRetry(budget, call)]).toEqual([1000, expected]);
  });

  it('needs only the part of a long schedule that it covers', () => {
    const attemptCounts: number[] = [];
    requestRetry(
      createPausedBudget().budget,
      createCall({ predictDelay: (count) => attemptCounts.push(count) && 500 }),
    );
    expect(attemptCounts).toEqual([1, 2]);
  });

  it('uses a new schedule after each attempt', () => {
    const { budget } = createPausedBudget(5000, { maxWait: 0 });
    const call = createCall({ predictDelay: (count) => (count === 1 ? 1000 * call.attemptCount : undefined) });
    expect(requestRetry(budget, call)).toBe(1000);
    call.attemptCount = 3;
    expect(requestRetry(budget, call)).toBe(2000);
  });

  it('is limited to the schedule once 100,000 calls are deferred', () => {
    const { budget } = createPausedBudget();
    budget.queuedCount = 99_999;
    const call = createCall();
    expect([requestRetry(budget, call), requestRetry(budget)]).toEqual([1000, 'deny']);
    call.endDeferral();
    expect(requestRetry(budget)).toBe(1000);
  });
});

describe('a deferred retry', () => {
  // 20 open calls arrived in 1 s, so arrivals have stopped after 30 mean intervals of 50 ms.
  it.each([
    [1500, 1, true],
    [1499, 1, false],
    [1500, 2, false],
  ])('%d ms after the last arrival, with %d arrivals during the deferral, runs: %p', (idleMs, count, isExpected) => {
    const { budget, state } = createPausedBudget(1000, {}, 20);
    const call = createCall();
    requestRetry(budget, call);
    recordArrivals(budget, 5);
    requestRetry(budget, call);
    recordArrivals(budget, count);
    state.now += idleMs;
    expect(requestRetry(budget, call) === 'retry').toBe(isExpected);
  });

  it.each([
    ['the first retry is deferred once', {}, {}, 6000],
    ['a later retry runs', {}, { attemptCount: 2 }, 'retry'],
    ['a first retry that cannot wait runs', { maxWait: 0 }, {}, 'retry'],
  ])('after arrivals have stopped, %s', (_description, options, overrides, expected) => {
    const { budget, state } = createPausedBudget(1000, options);
    state.now += 5000;
    expect(requestRetry(budget, createCall(overrides))).toBe(expected);
  });

  it.each([
    [0, 'retry'],
    [1, 6000],
  ])('that leaves a backlog of %d makes the next decision %p', (queuedCount, expected) => {
    const { budget, state } = createPausedBudget();
    state.now += 5000;
    budget.queuedCount = queuedCount;
    requestRetry(budget, createCall({ attemptCount: 2 }));
    expect(requestRetry(budget)).toBe(expected);
  });

  it('requires that two calls have been open together during the pause', () => {
    const { budget, state } = createPausedBudget(1000, {}, 1);
    expect(requestRetry(budget)).toBe('retry');
    for (state.openCount of [2, 1]) budget.recordArrival();
    expect(requestRetry(budget)).toBe(1000);
  });
});

describe('a strict budget', () => {
  function createStrictBudget() {
    const state = { now: START_MS };
    const clock: any = { now: () => state.now };
    return { budget: new StrictBudget({ ...OPTIONS, burst: 2 }, { clock }), state };
  }

  it('earns ratio only for a first attempt, and does not time attempts', () => {
    const { budget } = createStrictBudget();
    expect([1, 2, 3].map(() => requestRetry(budget))).toEqual(['retry', 'retry', 'deny']);
    budget.recordSuccess(UNTIMED, true);
    budget.recordSuccess(UNTIMED, false);
    expect(budget).toMatchObject({ tokenCount: 0.25, isStrict: true, isTimingCalls: false });
  });

  it('keeps the tokens of the periods before a failure, and then starts a new period', () => {
    const { budget, state } = createStrictBudget();
    [1, 2].forEach(() => requestRetry(budget));
    state.now += 9000;
    budget.recordFailure(UNTIMED, true, false);
    state.now += 4999;
    expect(budget.tokenCount).toBe(1);
    state.now++;
    expect(budget.tokenCount).toBe(2);
  });

  it('is emptied by more than burst timeouts with no success between them', () => {
    const { budget } = createStrictBudget();
    const recordFailures = (...timeouts) => timeouts.forEach((is) => budget.recordFailure(UNTIMED, true, is));
    recordFailures(true, true);
    budget.recordSuccess(UNTIMED, true);
    recordFailures(true, false, true);
    expect(budget.tokenCount).toBe(2);
    recordFailures(true);
    expect(budget.tokenCount).toBe(0);
  });
});

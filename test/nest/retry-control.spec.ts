import { describe, expect, it } from '@jest/globals';
import * as fc from 'fast-check';
import { CallRejectedError, getGiveUpInfo, RetryConfigError, RetryPolicy } from '../../lib/index.js';
import { ENTRY_POINTS } from '../support/entry-points.js';
import { createFailingOperation, createFailure, createFlakyOperation } from '../support/failures.js';
import { startApplicationWithPolicy } from '../support/policies.js';
import {
  advanceTime,
  runTimersAndTrack,
  sleep,
  trackPromise,
  useFakeTimers,
  useSeededJitter,
} from '../support/time.js';

useFakeTimers();
useSeededJitter();

const FIXED = { initialDelay: 1000, multiplier: 1, jitter: 'none', budget: false, feature: 'news' };
const getDelays = ({ callTimes }) => callTimes.slice(1).map((time, index) => time - callTimes[index]);
const REJECTING_DIRECTIVES = [
  ['paused', { pause: '1m' }],
  ['feature-blocked', { blockedFeatures: ['news'] }],
] as const;

describe.each(ENTRY_POINTS)('directives, through %s', (_face, call) => {
  it.each(REJECTING_DIRECTIVES)('reject a new call as %s, until they expire', async (reason, directive) => {
    const { policy, control } = await startApplicationWithPolicy(FIXED);
    control.apply({ ...directive, ttl: '10s' });
    const operation = createFlakyOperation(0);
    const { error } = await runTimersAndTrack(call(policy, operation));
    expect(error).toBeInstanceOf(CallRejectedError);
    expect([error.reason, operation.callTimes]).toEqual([reason, []]);
    await advanceTime(10_000);
    expect(await call(policy, operation)).toBe('ok');
    expect(control.list()).toEqual([]);
  });

  it.each([...REJECTING_DIRECTIVES, ['max-attempts', { maxAttempts: 1 }] as const])(
    'end a call that is already waiting as %s, with its own error',
    async (reason, directive) => {
      const { policy, control } = await startApplicationWithPolicy(FIXED);
      const operation = createFailingOperation();
      const result = trackPromise(call(policy, operation));
      await advanceTime(500);
      control.apply(directive);
      await advanceTime(500);
      expect([result.error.message, operation.callTimes.length]).toEqual(['boom', 1]);
      expect(getGiveUpInfo(result.error)).toMatchObject({ reason });
    },
  );

  it.each(REJECTING_DIRECTIVES)(
    'reject a call that is queued for a permit as %s, and release the permit',
    async (reason, directive) => {
      const { policy, control, retry } = await startApplicationWithPolicy({ ...FIXED, concurrency: 1 });
      const [running, queued] = [
        trackPromise(call(policy, () => sleep(1000))),
        trackPromise(call(policy, createFlakyOperation(0))),
      ];
      await advanceTime(500);
      control.apply(directive);
      await advanceTime(500);
      expect([running.state, queued.error.reason]).toEqual(['resolved', reason]);
      expect(retry.stats()[0]!.concurrency).toEqual({ running: 0, queued: 0 });
    },
  );

  it('extend the current retry delay and later ones, until they expire', async () => {
    const { policy, control } = await startApplicationWithPolicy(FIXED);
    const operation = createFailingOperation();
    const result = trackPromise(call(policy, operation));
    await advanceTime(500);
    control.apply({ delayFactor: 3, ttl: '5s' });
    await advanceTime(10_000);
    expect([result.state, getDelays(operation)]).toEqual(['rejected', [3000, 3000, 1000]]);
  });

  it('extend a retry delay by at most their remaining TTL', async () => {
    const { policy, control } = await startApplicationWithPolicy(FIXED);
    const operation = createFlakyOperation(1);
    control.apply({ delayFactor: 1000, ttl: '1m' });
    await runTimersAndTrack(call(policy, operation));
    expect(getDelays(operation)).toEqual([61_000]);
  });

  it('lower the attempts until they expire', async () => {
    const { policy, control } = await startApplicationWithPolicy(FIXED);
    control.apply({ maxAttempts: 2, ttl: '5s' });
    const [during, after] = [createFailingOperation(), createFailingOperation()];
    await runTimersAndTrack(call(policy, during));
    await advanceTime(5000);
    await runTimersAndTrack(call(policy, after));
    expect([during.callTimes.length, after.callTimes.length]).toEqual([2, 4]);
  });

  it('do not affect a waiting call if they are removed before its delay ends', async () => {
    const { policy, control } = await startApplicationWithPolicy(FIXED);
    const operation = createFlakyOperation(1);
    const result = trackPromise(call(policy, operation));
    await advanceTime(100);
    const { id } = control.apply({ pause: '1h', delayFactor: 9, maxAttempts: 1 });
    await advanceTime(100);
    control.lift(id);
    await advanceTime(800);
    expect(result.value).toBe('ok');
  });

  it('never give more attempts or a shorter delay', async () => {
    const { policy, control } = await startApplicationWithPolicy(FIXED);
    const directive = fc.record(
      {
        maxAttempts: fc.integer({ min: 1, max: 50 }),
        delayFactor: fc.double({ min: 1, max: 20, noNaN: true }),
        pause: fc.nat(3000),
        ttl: fc.integer({ min: 1, max: 9000 }),
      },
      { requiredKeys: ['maxAttempts'] },
    );
    const isMoreRestrictive = async (steps) => {
      const operation = createFailingOperation((attempt) =>
        createFailure('throttled', attempt === 2 ? 2500 : undefined),
      );
      const result = call(policy, operation).catch(() => {});
      for (const [delay, one] of steps) {
        await advanceTime(delay);
        control.apply(one);
      }
      await runTimersAndTrack(result);
      for (const { id } of control.list()) control.lift(id);
      expect(operation.callTimes.length).toBeLessThanOrEqual(4);
      getDelays(operation).forEach((wait, index) => expect(wait).toBeGreaterThanOrEqual(index === 1 ? 2500 : 1000));
    };
    const steps = fc.array(fc.tuple(fc.nat(2000), directive), { minLength: 1, maxLength: 4 });
    await fc.assert(fc.asyncProperty(steps, isMoreRestrictive), { seed: 1, numRuns: 25 });
  });

  it.each([{ pause: '10s' }, { pause: '10s', ttl: '1h' }, { pause: '11s', ttl: '12s' }])(
    'admit no call before the pause ends, and then ramp up: %j',
    async (directive) => {
      const rampStart = parseInt(directive.pause) * 1000;
      const quarter = (12_000 - rampStart) / 4;
      const { policy, control } = await startApplicationWithPolicy(FIXED);
      control.apply(directive);
      await advanceTime(rampStart - 1);
      const shares: number[] = [];
      for (const step of [0, quarter + 1, quarter, quarter, quarter]) {
        await advanceTime(step);
        const results = await Promise.allSettled(
          Array.from({ length: 200 }, () => call(policy, createFlakyOperation(0))),
        );
        shares.push(results.filter(({ status }) => status === 'fulfilled').length / 200);
      }
      expect([shares[0], shares[4]]).toEqual([0, 1]);
      [0.25, 0.5, 0.75].forEach((share, index) => expect(Math.abs(shares[index + 1]! - share)).toBeLessThan(0.12));
    },
  );
});

describe('RetryControl', () => {
  it('gives each rejected call a different retryAfter', async () => {
    const { policy, control } = await startApplicationWithPolicy();
    control.apply({ pause: '10s' });
    const retryAfterValues = await Promise.all(
      Array.from({ length: 100 }, () => policy.execute(createFlakyOperation(0)).catch(({ retryAfter }) => retryAfter)),
    );
    expect(retryAfterValues.every((delayMs) => delayMs >= 10_000 && delayMs <= 12_000)).toBe(true);
    expect(new Set(retryAfterValues).size).toBeGreaterThan(90);
  });

  it('applies only to the named policy, the named feature and its own application', async () => {
    const [{ policy, control }, other] = [
      await startApplicationWithPolicy(FIXED),
      await startApplicationWithPolicy(FIXED),
    ];
    control.apply({ policy: 'db', pause: '1h' });
    control.apply({ blockedFeatures: ['search'] });
    other.control.apply({ pause: '1h' });
    expect([
      await policy.execute(createFlakyOperation(0)),
      await new RetryPolicy().execute(createFlakyOperation(0)),
    ]).toEqual(['ok', 'ok']);
    control.apply({ policy: ' MAIL ', blockedFeatures: [' News'] });
    await expect(policy.execute(createFlakyOperation(0))).rejects.toMatchObject({ reason: 'feature-blocked' });
  });

  it('takes the most restrictive value of several directives, whichever came last', async () => {
    const { policy, control } = await startApplicationWithPolicy(FIXED);
    control.apply({ maxAttempts: 2, delayFactor: 5 });
    control.apply({ maxAttempts: 3, delayFactor: 2 });
    const operation = createFailingOperation();
    await runTimersAndTrack(policy.execute(operation));
    expect(getDelays(operation)).toEqual([5000]);
  });

  it('lists and removes directives, and returns copies', async () => {
    const { control } = await startApplicationWithPolicy();
    const first = control.apply({ policy: 'mail', ttl: '10m', delayFactor: '4', blockedFeatures: ['news'] });
    const second = control.apply({ pause: '1h' });
    (first.blockedFeatures as string[]).pop();
    await advanceTime(1000);
    expect(control.list()).toEqual([
      { id: first.id, policy: 'mail', ttl: 600_000, delayFactor: 4, blockedFeatures: ['news'], expiresIn: 599_000 },
      { id: second.id, pause: 3_600_000, ttl: 4_320_000, expiresIn: 4_319_000 },
    ]);
    expect([control.lift(first.id), control.lift(first.id), control.lift('unknown')]).toEqual([true, false, false]);
    expect(control.list()).toMatchObject([{ id: second.id }]);
  });

  it.each([
    [{ delayFactor: 0.5 }, 'delayFactor is 0.5'],
    [{ maxAttempts: 0 }, 'maxAttempts is 0'],
    [{ pause: -1 }, 'pause is -1'],
    [{ pause: '1s', ttl: Infinity }, 'ttl is Infinity'],
    [{ pause: '1s', ttl: '2d' }, 'up to 24 hours'],
    [{ periods: { sync: 0 } }, 'periods is'],
    [{ blockedFeatures: 'news' }, 'a list of'],
    [{ blockedFeatures: Array(101).fill('news') }, 'up to 100'],
    [{ idempotent: true }, "unknown option 'idempotent'"],
    [{ policy: 'mail', ttl: '1m' }, 'changes nothing'],
    [undefined, 'expected an object'],
  ])('rejects bad directive %#', async (directive: any, message) => {
    const { control } = await startApplicationWithPolicy();
    expect(() => control.apply(directive)).toThrow(RetryConfigError);
    expect(() => control.apply(directive)).toThrow(message);
    expect(control.list()).toEqual([]);
  });

  it('holds 1,000 directives, not counting those that have expired', async () => {
    const { control } = await startApplicationWithPolicy();
    for (let count = 0; count < 1000; count++) control.apply({ maxAttempts: 1, ttl: '1s' });
    expect(() => control.apply({ maxAttempts: 1 })).toThrow('limit of 1000 active directives');
    await advanceTime(1000);
    control.apply({ maxAttempts: 1 });
    expect(control.list()).toHaveLength(1);
  });
});

import { describe, expect, it } from '@jest/globals';
import { DirectiveRegistry, MAX_DIRECTIVES } from '../../../lib/core/directives/directive-registry.js';
import { SYSTEM_SERVICES } from '../../../lib/core/runtime/runtime-services.js';
import { parseDirective } from '../../../lib/core/directives/directive.js';
import { getGiveUpInfo } from '../../../lib/index.js';
import { createFlakyOperation } from '../../support/failures.js';
import { startApplicationWithPolicy } from '../../support/policies.js';
import { advanceTime, runTimersAndTrack, trackPromise, useFakeTimers } from '../../support/time.js';
import { getResultReason, getStats } from '../limiters/support.js';

useFakeTimers();

const DAY_MS = 24 * 3_600_000;

describe('directive validation', () => {
  it.each([
    ['ttl', 1, 0],
    ['ttl', DAY_MS, DAY_MS + 1],
    ['pause', DAY_MS, DAY_MS + 1],
    ['pause', 0, -1],
    ['delayFactor', 1, 0.9],
    ['delayFactor', 1000, 1001],
  ])('accepts a %s of %d and rejects %d', (field, allowed, rejected) => {
    expect(parseDirective({ maxAttempts: 1, [field]: allowed })).toMatchObject({ [field]: allowed });
    expect(() => parseDirective({ maxAttempts: 1, [field]: rejected })).toThrow(field);
  });

  it.each([
    [{ pause: -1 }, /^Retry directive: pause is -1\. .* from 0 to 24 hours/],
    [{ delayFactor: 0 }, /^Retry directive: delayFactor is 0\. .* from 1 to 1000/],
    [{ periods: 'often' }, /^Retry directive: periods is 'often'\. .* up to 100 job names/],
  ])('states the valid range when it rejects %j', (directive, message) => {
    expect(() => parseDirective(directive)).toThrow(message);
  });
});

describe('a pause directive', () => {
  it('sets stats.paused for exactly its duration, while another directive is active', async () => {
    const { control, policy } = await startApplicationWithPolicy();
    control.apply({ maxAttempts: 1 });
    expect(getStats(policy).paused).toBe(false);
    control.apply({ pause: 1000 });
    await advanceTime(999);
    expect(getStats(policy).paused).toBe(true);
    await advanceTime(1);
    expect(getStats(policy).paused).toBe(false);
  });

  it('rejects calls until its duration and jitter have elapsed, while another directive is active', async () => {
    const { control, policy } = await startApplicationWithPolicy();
    control.apply({ maxAttempts: 1 });
    control.apply({ pause: 1000 });
    expect(getResultReason(await runTimersAndTrack(policy.execute(createFlakyOperation(0))))).toBe('paused');
    await advanceTime(1200);
    expect(getResultReason(await runTimersAndTrack(policy.execute(createFlakyOperation(0))))).toBe('ok');
  });
});

it('rejects calls of a blocked feature and admits calls without a feature, while another directive is active', async () => {
  const { control, policy } = await startApplicationWithPolicy();
  control.apply({ maxAttempts: 1 });
  control.apply({ blockedFeatures: ['search'] });
  expect(
    getResultReason(await runTimersAndTrack(policy.with({ feature: 'search' }).execute(createFlakyOperation(0)))),
  ).toBe('feature-blocked');
  expect(getResultReason(await runTimersAndTrack(policy.execute(createFlakyOperation(0))))).toBe('ok');
});

describe('active directives', () => {
  const directive = parseDirective({ maxAttempts: 1, ttl: 1000 });

  it('can be replaced when MAX_DIRECTIVES is reached', () => {
    const registry = new DirectiveRegistry(SYSTEM_SERVICES);
    for (let id = 0; id < MAX_DIRECTIVES; id++) registry.setDirective(`${id}`, directive);
    expect(() => registry.setDirective('new', directive)).toThrow('limit of 1000 active directives');
    registry.setDirective('0', { ...directive, maxAttempts: 2 });
    expect(registry.get('0')!.directive.maxAttempts).toBe(2);
  });

  it('expire after the remaining ttl when they were created earlier on another instance', async () => {
    const registry = new DirectiveRegistry(SYSTEM_SERVICES);
    registry.setDirective('old', directive, 600);
    await advanceTime(399);
    expect(registry.getAll()).toHaveLength(1);
    await advanceTime(1);
    expect(registry.getAll()).toEqual([]);
  });

  it('still block each of their features after another directive expires', async () => {
    const { control, policy } = await startApplicationWithPolicy();
    control.apply({ blockedFeatures: ['search', 'export'] });
    control.apply({ maxAttempts: 1, ttl: 1000 });
    await advanceTime(1000);
    for (const feature of ['search', 'export']) {
      const { error } = await runTimersAndTrack(policy.with({ feature }).execute(createFlakyOperation(0)));
      expect(error).toMatchObject({ reason: 'feature-blocked' });
    }
  });
});

it("rejects with the attempt's error when delayFactor extends the delay past totalTimeout", async () => {
  const { control, policy } = await startApplicationWithPolicy({
    initialDelay: 100,
    jitter: 'none',
    totalTimeout: 1000,
  });
  const result = trackPromise(policy.execute(createFlakyOperation(1)));
  await advanceTime(50);
  control.apply({ delayFactor: 10 });
  await advanceTime(50);
  expect(result).toMatchObject({ at: 100, error: { message: 'boom' } });
  expect(getGiveUpInfo(result.error)!.reason).toBe('total-timeout');
});

it('applies directives to calls with a partition key', async () => {
  const { control, policy } = await startApplicationWithPolicy();
  control.apply({ pause: 1000 });
  expect(getResultReason(await runTimersAndTrack(policy.execute(createFlakyOperation(0), { partition: 'a' })))).toBe(
    'paused',
  );
});

import { describe, expect, it, jest } from '@jest/globals';
import * as fc from 'fast-check';
import { readFileSync } from 'node:fs';
import { Runtime } from '../../../lib/core/runtime/runtime.js';
import { RetryControl } from '../../../lib/index.js';
import { DirectiveReconciler } from '../../../lib/redis/directives/directive-reconciler.js';
import { parseRetryControlConfig } from '../../../lib/redis/directives/redis-retry-control.options.js';
import { parseEntry, serializeEntry } from '../../../lib/redis/directives/stored-entry.js';
import { useEvents } from '../../support/logs.js';
import { advanceTime, useFakeTimers } from '../../support/time.js';

useFakeTimers();
const events = useEvents();
const fixture = JSON.parse(readFileSync(new URL('stored-form-v1.json', import.meta.url), 'utf8'));

/** A model of the hash in Redis. Its clock is unrelated to the instances' clocks. */
function createRedisModel(entries: [string, string][] = []) {
  const redis = {
    entries: new Map(entries),
    lossCount: 0,
    clockOffset: fixture.now - performance.now(),
    restore(snapshot) {
      redis.entries = new Map(snapshot);
      redis.lossCount++;
    },
  };
  return redis;
}

function createInstance(redis) {
  const runtime = new Runtime();
  const reconciler = new DirectiveReconciler(runtime);
  let knownLossCount = redis.lossCount;
  const computeWrites = () => {
    const hasLostData = knownLossCount !== redis.lossCount;
    knownLossCount = redis.lossCount;
    return reconciler.reconcile({ entries: redis.entries, hasLostData, now: redis.clockOffset + performance.now() });
  };
  const runRound = () => {
    for (const { id, replacement } of computeWrites()) {
      if (replacement === undefined) redis.entries.delete(id);
      else redis.entries.set(id, replacement);
    }
  };
  return Object.assign(new RetryControl({ runtime, stats: () => [] } as any, { jobs: new Map() } as any), {
    computeWrites,
    sync: () => (runRound(), runRound()),
  });
}

const syncAll = (instances) => [...instances, ...instances].forEach((instance) => instance.sync());

describe('the stored form of version 1', () => {
  it('is still read', () => {
    const reader = createInstance(createRedisModel(fixture.entries.map(({ id, stored }) => [id, stored])));
    reader.sync();
    expect(reader.list()).toEqual(fixture.entries.flatMap(({ id, inForce }) => (inForce ? { id, ...inForce } : [])));
    expect(events('directive').filter(({ action }) => action === 'ignored')).toEqual([]);
    expect(parseRetryControlConfig({ connection: 'redis://redis.invalid:1' }).key).toBe(fixture.key);
  });

  it('is still written, for instances of an earlier release', () => {
    for (const { stored } of fixture.entries.filter(({ stored }) => stored.includes('appliedAt'))) {
      expect(JSON.parse(serializeEntry(parseEntry(stored)))).toEqual(JSON.parse(stored));
    }
  });
});

it.each([
  ['pause 30s', /not a JSON object/],
  ['[]', /not a JSON object/],
  ['', /not a JSON object/],
  ['{"pause":"30s"}', /version is undefined/],
  ['{"version":2,"pause":"30s"}', /version is 2/],
  ['{"version":2,"lifted":true}', /version is 2/],
  ['{"version":1,"paws":"30s"}', /unknown option 'paws'/],
  ['{"version":1,"delayFactor":0.5}', /delayFactor is 0.5/],
  ['{"version":1,"pause":"30s","appliedAt":"noon"}', /appliedAt is 'noon'/],
  [' '.repeat(70_000), /longer than/],
])('reports malformed entry %# once, and keeps both it and the directive that it overwrote', (text, problem) => {
  const redis = createRedisModel([['incident', '{"version":1,"maxAttempts":2}']]);
  const reader = createInstance(redis);
  reader.sync();
  redis.entries.set('incident', text);
  reader.sync();
  expect(reader.list()).toMatchObject([{ maxAttempts: 2 }]);
  expect(redis.entries.get('incident')).toBe(text);
  expect(events('directive').slice(1)).toMatchObject([{ action: 'ignored', problem: expect.stringMatching(problem) }]);
});

it('counts the time that a directive spent unsent and unread, and deletes it after it has expired', async () => {
  const redis = createRedisModel();
  const [sender, late] = [createInstance(redis), createInstance(redis)];
  sender.apply({ maxAttempts: 1, ttl: '10m' });
  await advanceTime(60_000);
  sender.sync();
  await advanceTime(60_000);
  late.sync();
  expect(late.list()).toMatchObject([{ expiresIn: 480_000 }]);
  await advanceTime(541_000);
  late.sync();
  sender.sync();
  expect([late.list(), redis.entries.size]).toEqual([[], 0]);
  expect(events('directive').map(({ action, source }) => `${action} ${source}`)).toEqual([
    'applied local',
    'applied redis',
  ]);
});

it('does not let an appliedAt in the future postpone the expiry', async () => {
  const redis = createRedisModel([['typo', `{"version":1,"maxAttempts":1,"appliedAt":${fixture.now * 1000}}`]]);
  createInstance(redis).sync();
  await advanceTime(300_000);
  const late = createInstance(redis);
  late.sync();
  expect(late.list()).toEqual([]);
});

it('restarts the ttl of an entry when an operator writes it again', async () => {
  const text = '{"version":1,"pause":"30s"}';
  const redis = createRedisModel([['incident', text]]);
  const reader = createInstance(redis);
  reader.sync();
  await advanceTime(100_000);
  redis.entries.set('incident', text);
  reader.sync();
  expect(reader.list()).toMatchObject([{ expiresIn: 300_000 }]);
});

it('applies an entry that exceeded the registry limit once another directive is removed', () => {
  const reader = createInstance(
    createRedisModel([['incident', `{"version":1,"appliedAt":${fixture.now},"pause":"30s"}`]]),
  );
  const applied = Array.from({ length: 1000 }, () => reader.apply({ maxAttempts: 9 }));
  reader.sync();
  expect(events('directive').slice(1000)).toMatchObject([{ action: 'ignored' }]);
  reader.lift(applied[0]!.id);
  reader.sync();
  expect(reader.list().at(-1)!.id).toBe('incident');
});

describe('after Redis restores an older snapshot', () => {
  it.each([
    ['lift()', (instance) => instance.lift('incident')],
    ['HDEL', (_instance, redis) => redis.entries.delete('incident')],
  ])('keeps a directive removed an hour after %s, although Redis has no tombstone any more', async (_name, remove) => {
    const redis = createRedisModel([['incident', '{"version":1,"pause":"10h"}']]);
    const instance = createInstance(redis);
    instance.sync();
    const snapshot = [...redis.entries];
    remove(instance, redis);
    instance.sync();
    await advanceTime(3_600_000);
    instance.sync();
    expect(redis.entries.size).toBe(0);

    redis.restore(snapshot);
    const newInstance = createInstance(redis);
    syncAll([newInstance, instance]);
    expect([instance.list(), newInstance.list(), redis.entries.size]).toEqual([[], [], 0]);
  });

  it.each([0, -5000, -3_600_000])(
    'keeps the later text of an id, and accepts a new one, with a clock step of %d ms',
    async (stepMs) => {
      const redis = createRedisModel([['incident', '{"version":1,"maxAttempts":3,"ttl":"1h"}']]);
      const instances = [createInstance(redis), createInstance(redis)];
      syncAll(instances);
      await advanceTime(10_000);
      const snapshot = stepMs < -60_000 ? [] : [...redis.entries];
      redis.entries.set('incident', '{"version":1,"maxAttempts":2}');
      syncAll(instances);

      redis.restore(snapshot);
      redis.clockOffset += stepMs;
      syncAll(instances);
      for (const instance of instances) expect(instance.list()).toMatchObject([{ maxAttempts: 2 }]);
      redis.entries.set('incident', '{"version":1,"maxAttempts":1}');
      syncAll(instances);
      for (const instance of instances) expect(instance.list()).toMatchObject([{ maxAttempts: 1 }]);
    },
  );
});

it('converges on the same directives after any sequence of changes, lost writes, snapshots and restores', async () => {
  const actions = ['apply', 'lift', 'sync', 'sync', 'lose-writes', 'flush', 'save', 'restore', 'wait'];
  const stepArbitrary = fc.tuple(fc.constantFrom(...actions), fc.nat(2));
  const assertConvergence = async (steps) => {
    const redis = createRedisModel();
    const instances = [createInstance(redis), createInstance(redis), createInstance(redis)];
    const expected = new Set<string>();
    const snapshots: any[] = [];
    for (const [action, index] of steps) {
      const instance = instances[index]!;
      const id = instance.list()[0]?.id;
      if (action === 'apply') expected.add(instance.apply({ maxAttempts: 1, ttl: '10h' }).id);
      if (action === 'lift' && id && instance.lift(id)) expected.delete(id);
      if (action === 'sync') instance.sync();
      if (action === 'lose-writes') instance.computeWrites();
      if (action === 'flush') redis.restore([]);
      if (action === 'save') snapshots[index] = [...redis.entries];
      if (action === 'restore') redis.restore(snapshots[index]);
      if (action === 'wait') jest.advanceTimersByTime([1, 1000, 100_000][index]!);
    }
    syncAll(instances);
    for (const instance of instances) expect(new Set(instance.list().map(({ id }) => id))).toEqual(expected);
  };
  const property = fc.asyncProperty(fc.array(stepArbitrary, { maxLength: 60, size: 'max' }), assertConvergence);
  await fc.assert(property, { seed: 1, numRuns: 500 });
});

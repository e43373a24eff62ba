import { describe, expect, it } from '@jest/globals';
import { RetryControl } from '../../lib/index.js';
import { startApplication } from '../support/applications.js';
import { createFlakyOperation } from '../support/failures.js';
import { useEvents } from '../support/logs.js';
import { advanceTime, useFakeTimers, useSeededJitter } from '../support/time.js';
import { createJobClass, root, run, sinceFirst } from './support.js';

useFakeTimers();
useSeededJitter();
const events = useEvents();

describe('a directive', () => {
  async function getRunsUnderDirective(directive, options, duration) {
    const work = createFlakyOperation(0);
    (await run(work, { name: 'sync', ...options })).get(RetryControl).apply(directive);
    await advanceTime(duration - 1);
    return work.callTimes;
  }

  it.each([
    [{ pause: '1h' }, {}],
    [{ pause: '1h', policy: 'api' }, { policy: 'api' }],
    [{ blockedFeatures: ['reports'] }, { feature: 'reports' }],
    [{ blockedFeatures: ['reports'] }, { policy: { policy: 'api', feature: 'reports' } }],
  ])('%j skips a job with %j until it expires', async (directive, options) => {
    const times = await getRunsUnderDirective({ ...directive, ttl: '12s' }, options, 20_000);
    expect(times[0]).toBeGreaterThanOrEqual(10_000);
    expect(times.filter((time) => time >= 12_000)).toHaveLength(8);
    expect(events('fault')).toEqual([]);
  });

  it.each([
    [{ pause: '1h', policy: 'other' }, { policy: 'api' }],
    [{ pause: '1h', policy: 'api' }, {}],
    [{ blockedFeatures: ['search'] }, { feature: 'reports' }],
    [{ periods: { sync: 10 } }, {}],
    [{ periods: { another: '1h' } }, {}],
  ])('%j does not affect a job with %j', async (directive, options) => {
    expect(await getRunsUnderDirective(directive, options, 10_000)).toHaveLength(10);
  });

  it.each([
    [{ policy: 'apo', periods: { snyc: '1h', SYNC: '1h' } }, 'this application has no policy apo, job snyc'],
    [{ policy: 'API', periods: { sync: '1h' } }, undefined],
  ])('%j is reported with the names that match nothing', async (directive, problem) => {
    await getRunsUnderDirective(directive, { policy: 'api' }, 1);
    expect(events('directive').map((event) => [event.action, event.problem])).toEqual([['applied', problem]]);
  });

  it('lengthens the period of a scheduled job, until it expires', async () => {
    const times = await getRunsUnderDirective({ periods: { sync: '4s' }, ttl: '40s' }, {}, 50_000);
    const slow = sinceFirst(times.filter((time) => time < 40_000));
    expect(slow.slice(0, 9)).toEqual([0, 1, 2, 3, 4, 5, 6, 7, 8].map((count) => count * 4000));
    expect(times.filter((time) => time >= 40_000)).toHaveLength(10);
  });

  it("lowers a fleet's load evenly", async () => {
    const work = createFlakyOperation(0);
    const names = Array.from({ length: 100 }, (_, index) => `job ${index}`);
    const app = await startApplication({
      imports: [root()],
      providers: names.map((name) => createJobClass(work, { name })),
    });
    app.get(RetryControl).apply({ periods: Object.fromEntries(names.map((name) => [name, '4s'])) });
    await advanceTime(20_000);
    const perSecond = Array(21).fill(0);
    for (const time of work.callTimes) perSecond[Math.floor(time / 1000)]++;
    expect(Math.max(...perSecond)).toBeLessThan(40);
  });
});

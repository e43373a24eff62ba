import { afterEach, describe, expect, it, jest } from '@jest/globals';
import { createFailure, createHttpError } from '../../support/failures.js';
import { useEvents } from '../../support/logs.js';
import { useSeededJitter } from '../../support/time.js';
import { waitUntil } from '../../support/wait-until.js';
import { addJobs, openQueue, redis, SHORT_DELAY, startWorker, useBackend, waitForJobCounts } from './support.js';

useSeededJitter();
const events = useEvents();
const createRefusedError = () => Object.assign(new Error('refused'), { code: 'ECONNREFUSED' });

/** Returns a dependency that throws `createError()` while `isDown`, and counts those attempts. */
function createDependency(createError: () => unknown = createRefusedError) {
  const dependency = {
    isDown: true,
    failedAttemptCount: 0,
    async handleJob() {
      if (!dependency.isDown) return 'ok';
      dependency.failedAttemptCount++;
      throw createError();
    },
  };
  return dependency;
}

describe('on Redis, with a fake clock', () => {
  useBackend();
  afterEach(() => void jest.useRealTimers());

  /**
   * Starts a worker whose clock moves only through the returned function. BullMQ sends the client's time to Redis, so
   * delayed jobs follow the fake clock, while timers and sockets stay real.
   */
  function startClockedWorker(queue, policy, operation, workerOptions = {}) {
    const { worker } = startWorker(queue, policy, operation, { concurrency: 20, ...workerOptions });
    Object.assign(worker, { getBlockTimeout: () => 0.01 });
    const isIdle = async () => {
      // The score of a delayed job is its due time shifted by 12 bits.
      const counts = await redis.client
        .multi()
        .llen(queue.keys.wait)
        .llen(queue.keys.active)
        .zcount(queue.keys.delayed, 0, `(${(Date.now() + 1) * 4096}`)
        .exec();
      return counts!.every(([, count]) => count === 0);
    };
    return async function advanceClock(durationMs, stepMs) {
      await waitUntil(isIdle);
      for (let elapsedMs = 0; elapsedMs < durationMs; elapsedMs += stepMs) {
        jest.advanceTimersByTime(stepMs);
        // Wakes the worker, which Redis would otherwise do only on its next tick.
        await redis.client.zadd(queue.keys.marker, 0, '0');
        await waitUntil(isIdle);
      }
    };
  }

  function openClockedQueue() {
    const timers = ['Timeout', 'Interval', 'Immediate'].flatMap((name) => [`set${name}`, `clear${name}`]);
    jest.useFakeTimers({ doNotFake: [...timers, 'nextTick', 'queueMicrotask'] as any });
    return openQueue();
  }

  it.each([
    [8000, 500, 'refused connections', createRefusedError, 250],
    [300_000, 100, 'refused connections', createRefusedError, 2000],
    [300_000, 100, '503 responses with Retry-After', () => createHttpError(503, 'get', { 'retry-after': '5' }), 2000],
  ])(
    'fails no job in an outage of %i ms, for %i jobs and %s',
    async (outageMs, jobCount, _name, createError, stepMs) => {
      const [queue, dependency] = [openClockedQueue(), createDependency(createError)];
      await addJobs(queue, jobCount);
      const advanceClock = startClockedWorker(queue, {}, dependency.handleJob);
      await advanceClock(outageMs, stepMs);
      expect(await queue.getJobCounts('delayed', 'failed')).toEqual({ delayed: jobCount, failed: 0 });
      expect(dependency.failedAttemptCount).toBeLessThanOrEqual(50);
      expect(new Set(events('refusal').map(({ reason }) => reason))).toEqual(new Set(['outage']));

      dependency.isDown = false;
      await advanceClock(Math.min(outageMs, 40_000), stepMs);
      expect(await queue.getCompletedCount()).toBe(jobCount);
      expect((await queue.getCompleted()).filter(({ attemptsMade }) => attemptsMade > 1)).toHaveLength(4);
    },
    120_000,
  );

  it('fails a backlog that can never succeed after maxOutage, by its own attempts', async () => {
    const [queue, dependency] = [openClockedQueue(), createDependency()];
    await addJobs(queue, 20, { attempts: 3 });
    const advanceClock = startClockedWorker(queue, {}, dependency.handleJob, { maxOutage: ' 1 min ' });
    await advanceClock(58_000, 2000);
    expect(await queue.getFailedCount()).toBe(0);
    await advanceClock(40_000, 2000);
    expect((await queue.getFailed()).map(({ attemptsMade }) => attemptsMade)).toEqual(Array(20).fill(3));
  });

  it.each([
    ['first', (index) => index < 20],
    ['spread among the others', (index) => index % 5 === 0],
  ])('fails jobs that can never succeed without waiting for maxOutage, when they are %s', async (_name, isInvalid) => {
    const queue = openClockedQueue();
    await addJobs(queue, 100);
    const operation = async (_attempt, { data }) => isInvalid(data.index) && Promise.reject(createHttpError(500));
    // With one job at a time, the 15 invalid jobs that are requeued return in random order among the 80 valid ones.
    await startClockedWorker(queue, {}, operation, { concurrency: 1 })(30_000, 1000);
    expect(await queue.getJobCounts('completed', 'failed')).toEqual({ completed: 80, failed: 20 });
  });

  it('runs a new job promptly while a backlog that can never succeed looks like an outage', async () => {
    const queue = openClockedQueue();
    await addJobs(queue, 30, {}, 'invalid');
    const operation = async (_attempt, { name }) => name === 'invalid' && Promise.reject(createHttpError(500));
    const advanceClock = startClockedWorker(queue, {}, operation);
    await advanceClock(60_000, 5000);
    // Add the job 1 s after a failed probe, long before the next one is due.
    const failureCount = events('retry').length;
    while (events('retry').length === failureCount) await advanceClock(1000, 1000);
    await advanceClock(1000, 1000);
    await queue.add('valid', {});
    await waitForJobCounts(queue, { completed: 1 });
  });

  it('fails only the probes when attempts time out and the policy is not idempotent', async () => {
    const [queue, dependency] = [openClockedQueue(), createDependency(() => createFailure('ambiguous'))];
    await addJobs(queue, 100);
    await startClockedWorker(queue, {}, dependency.handleJob, { concurrency: 1 })(8000, 500);
    expect(await queue.getFailedCount()).toBe(dependency.failedAttemptCount);
    expect(dependency.failedAttemptCount).toBeLessThan(15);
  });

  it('holds only the jobs of the failing partition', async () => {
    const queue = openClockedQueue();
    await addJobs(queue, 60);
    const partitionBy = (job) => job.data.index % 2;
    const operation = async (_attempt, job) => partitionBy(job) && Promise.reject(createRefusedError());
    const advanceClock = startClockedWorker(queue, { partitionBy }, operation);
    await advanceClock(0, 0);
    expect(await queue.getCompletedCount()).toBe(30);
    await advanceClock(20_000, 1000);
    expect(await queue.getJobCounts('delayed', 'failed')).toEqual({ delayed: 30, failed: 0 });
  });

  it('does not treat unclassified errors as an outage', async () => {
    const [queue, dependency] = [openClockedQueue(), createDependency(() => new Error('boom'))];
    await addJobs(queue, 20);
    await startClockedWorker(queue, {}, dependency.handleJob)(10_000, 1000);
    expect([await queue.getFailedCount(), dependency.failedAttemptCount]).toEqual([20, 80]);
  });
});

describe('on PostgreSQL', () => {
  useBackend('PostgreSQL');

  it('fails no job in an outage that outlasts the attempts of the policy', async () => {
    const [queue, dependency] = [openQueue(), createDependency()];
    await addJobs(queue, 50);
    startWorker(queue, { ...SHORT_DELAY, initialDelay: 300, maxAttempts: 3 }, dependency.handleJob, { concurrency: 5 });
    await waitUntil(() => events('refusal').length >= 100);
    expect(dependency.failedAttemptCount).toBeLessThan(25);
    dependency.isDown = false;
    await waitForJobCounts(queue, { completed: 50, failed: 0 });
  });
});

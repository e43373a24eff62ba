import { expect, it } from '@jest/globals';
import { getMaxInWindow } from '../core/limiters/rate-limit/support.js';
import { useEvents } from '../support/logs.js';
import { waitUntil } from '../support/wait-until.js';
import { addJobs, openQueue, startWorker, useBackend, waitForJobState } from './bullmq/support.js';

useBackend();
const events = useEvents();

it('returns jobs to the queue instead of waiting in the worker', async () => {
  const queue = openQueue();
  await addJobs(queue, 5);
  startWorker(queue, { rateLimit: { limit: 1, interval: '30s' } }, () => 'ok');
  await waitUntil(async () => (await queue.getDelayedCount()) === 4);
  expect(await queue.getJobCounts('active', 'completed', 'failed')).toEqual({ active: 0, completed: 1, failed: 0 });
});

it('completes a backlog within the limit, using one attempt and few deferrals for each job', async () => {
  const queue = openQueue();
  await addJobs(queue, 60);
  const startTimes: number[] = [];
  startWorker(queue, { rateLimit: 30 }, ({ number }) => (startTimes.push(performance.now()), number), {
    concurrency: 20,
  });
  await waitUntil(async () => (await queue.getCompletedCount()) === 60);
  expect(new Set((await queue.getCompleted()).map(({ returnvalue }) => returnvalue))).toEqual(new Set([1]));
  // The first job's start is recorded after its permit, so the window is slightly shorter than the interval.
  expect(getMaxInWindow(startTimes, 950)).toBeLessThanOrEqual(30);
  expect(events('refusal').length).toBeGreaterThan(0);
  expect(events('refusal').length).toBeLessThan(120);
});

it('fails a job whose cost is above the limit', async () => {
  const queue = openQueue();
  startWorker(queue, { rateLimit: { limit: 10, cost: (job) => job.data.tokens } }, () => 'ok');
  const job = await queue.add('job', { tokens: 11 }, { attempts: 3 });
  await waitForJobState(queue, job, 'failed', { failedReason: expect.stringContaining('cost (11) is above') });
});

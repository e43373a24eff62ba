import { describe, expect, it, jest } from '@jest/globals';
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { RetryPolicy } from '../../../lib/index.js';
import { createFlakyOperation, neverSettle } from '../../support/failures.js';
import { useEvents } from '../../support/logs.js';
import { waitUntil } from '../../support/wait-until.js';
import {
  addJobs,
  BACKENDS,
  cleanups,
  connection,
  LONG_DELAY,
  openQueue,
  SHORT_DELAY,
  startWorker,
  useBackend,
  waitForJobCounts,
  waitForJobState,
} from './support.js';

jest.setTimeout(120_000);
const events = useEvents();
const FAST_STALL_CHECK = { stalledInterval: 100 };

const waitForWaitingMarker = (queue, { id }) =>
  waitUntil(async () => (await queue.getJobLogs(id)).logs.at(-1)?.endsWith('waiting to start'));

describe.each(BACKENDS)('on %s', (backend) => {
  useBackend(backend);

  async function spawnWorker(queue, policyOptions, concurrency = 1) {
    const script = fileURLToPath(new URL('worker.fixture.ts', import.meta.url));
    const settings = { backend, connection, queueName: queue.name, policyOptions, concurrency };
    const child = fork(script, [JSON.stringify(settings)], {
      execArgv: ['--no-warnings', '--loader', 'ts-node/esm/transpile-only'],
    });
    const startedJobs: any[] = [];
    const exited = once(
      child.on('message', (message) => startedJobs.push(message)),
      'exit',
    );
    const kill = () => (child.kill('SIGKILL'), exited);
    cleanups.push(kill);
    // The child compiles the library as it loads, which is slow on a busy machine.
    await waitUntil(() => startedJobs.length > 0, 90_000);
    expect(startedJobs.shift()).toBe('ready');
    return { startedJobs, kill };
  }

  async function killWorkerDuringJob(options, jobOptions = {}) {
    const queue = openQueue();
    const job = await queue.add('hang', {}, jobOptions);
    const { startedJobs, kill } = await spawnWorker(queue, options);
    const { idempotencyKey } = await waitUntil(() => startedJobs[0]);
    await kill();
    const operation = jest.fn<any>(({ number, idempotencyKey }) => [number, idempotencyKey]);
    startWorker(queue, options, operation, FAST_STALL_CHECK);
    return { queue, job, idempotencyKey, operation };
  }

  describe('after a worker is killed', () => {
    it('keeps all delayed retries', async () => {
      const queue = openQueue();
      await addJobs(queue, 50, {}, 'fail');
      const { kill } = await spawnWorker(queue, LONG_DELAY);
      await waitForJobCounts(queue, { delayed: 50 });
      await kill();
      startWorker(queue, LONG_DELAY, ({ number }) => number, FAST_STALL_CHECK);
      await queue.promoteJobs();
      await waitForJobCounts(queue, { completed: 50 });
      expect((await queue.getCompleted()).map(({ returnvalue }) => returnvalue)).toEqual(Array(50).fill(2));
    });

    it('fails the running job without repeating it, and runs it once after job.retry()', async () => {
      const { queue, job, operation } = await killWorkerDuringJob(SHORT_DELAY, { stackTraceLimit: 0 });
      const failed = await waitForJobState(queue, job, 'failed');
      expect(operation).not.toHaveBeenCalled();
      expect(failed.failedReason).toMatch(/stalled.*may have taken effect/);
      expect(events('give-up')).toMatchObject([{ kind: 'ambiguous', code: 'JOB_STALLED', reason: 'not-idempotent' }]);
      await failed.retry();
      await waitForJobState(queue, job, 'completed');
      expect(operation).toHaveBeenCalledTimes(1);
    });

    it('retries the running job with the same idempotency key if the policy is idempotent', async () => {
      const { queue, job, idempotencyKey } = await killWorkerDuringJob({ ...SHORT_DELAY, idempotent: true });
      await waitForJobState(queue, job, 'completed', { returnvalue: [2, idempotencyKey] });
      expect(events('retry')).toMatchObject([{ kind: 'ambiguous', attempt: 1 }]);
    });

    it('fails only the started jobs, and gives those that waited for a permit all their attempts', async () => {
      const queue = openQueue();
      const jobs = await addJobs(queue, 10);
      const { startedJobs, kill } = await spawnWorker(queue, { concurrency: 2 }, 10);
      await waitUntil(() => startedJobs.length === 2);
      const startedIds = startedJobs.map(({ id }) => id).sort();
      for (const job of jobs) if (!startedIds.includes(job.id)) await waitForWaitingMarker(queue, job);
      await kill();
      const operation = jest.fn<any>(({ number }) => (number === 1 ? Promise.reject(new Error('boom')) : 'ok'));
      startWorker(queue, { ...SHORT_DELAY, maxAttempts: 2 }, operation, FAST_STALL_CHECK);
      await waitForJobCounts(queue, { completed: 8, failed: 2 });
      expect((await queue.getFailed()).map(({ id }) => id).sort()).toEqual(startedIds);
      expect(operation).toHaveBeenCalledTimes(16);
    });
  });

  describe('when a live worker loses the lock of a job that waited for a permit', () => {
    async function startBlockedWorker(operation) {
      const queue = openQueue();
      const policy = new RetryPolicy({ concurrency: 1 });
      const { promise, resolve: releasePermit } = Promise.withResolvers<void>();
      void policy.execute(() => promise);
      const job = await queue.add('job', {});
      const { worker } = startWorker(queue, policy, operation, {
        lockDuration: 2000,
        skipLockRenewal: true,
        skipStalledCheck: true,
      });
      cleanups.push(() => (releasePermit(), worker.close(true)));
      await waitForWaitingMarker(queue, job);
      return { queue, job, releasePermit };
    }

    it('runs the job only on the worker that took it over', async () => {
      const [firstOperation, secondOperation] = [jest.fn(), createFlakyOperation(0)];
      const { queue, job, releasePermit } = await startBlockedWorker(firstOperation);
      startWorker(queue, {}, secondOperation, FAST_STALL_CHECK);
      await waitForJobState(queue, job, 'completed');
      releasePermit();
      await waitUntil(() => events('refusal').length > 0);
      expect(firstOperation).not.toHaveBeenCalled();
      expect(secondOperation.callTimes).toHaveLength(1);
    });

    it('does not repeat the job if it had started after the wait', async () => {
      const [firstOperation, secondOperation] = [jest.fn(neverSettle), jest.fn()];
      const { queue, job, releasePermit } = await startBlockedWorker(firstOperation);
      releasePermit();
      await waitUntil(() => firstOperation.mock.calls.length > 0);
      startWorker(queue, {}, secondOperation, FAST_STALL_CHECK);
      await waitForJobState(queue, job, 'failed');
      expect(secondOperation).not.toHaveBeenCalled();
    });
  });
});

import { afterAll, afterEach, beforeAll, expect } from '@jest/globals';
import { createPostgresBackend, Queue, Worker } from 'bullmq';
import { randomUUID } from 'node:crypto';
import { bullmqRetry } from '../../../lib/bullmq/index.js';
import { RetryPolicy } from '../../../lib/index.js';
import { startPostgres } from '../../support/postgres.js';
import { startRedis } from '../../support/redis.js';
import { waitUntil } from '../../support/wait-until.js';

export const BACKENDS = ['Redis', 'PostgreSQL'] as const;
export const SHORT_DELAY = { initialDelay: 5, jitter: 'none' } as const;
export const LONG_DELAY = { initialDelay: '1h', maxDelay: '1d' } as const;

export const cleanups: (() => unknown)[] = [];
export let redis: Awaited<ReturnType<typeof startRedis>>;
export let connection: any;
let backendFactory: any;

/** Starts a server for the enclosing block. Queues and workers are closed after each test. */
export function useBackend(backend: (typeof BACKENDS)[number] = 'Redis') {
  let server;
  beforeAll(async () => {
    if (backend === 'Redis') {
      server = redis = await startRedis();
      [connection, backendFactory] = [redis.connection, undefined];
    } else {
      server = await startPostgres();
      [connection, backendFactory] = [{ ...server.config, migrate: true, max: 4 }, createPostgresBackend];
    }
  });
  afterEach(async () => {
    for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
  });
  afterAll(() => server.close());
}

export function openQueue(): any {
  const queue = new Queue(randomUUID(), { connection }, backendFactory).on('error', () => {});
  cleanups.push(() => queue.close());
  return queue;
}

export const addJobs = (queue, length, opts = {}, name = 'job') =>
  queue.addBulk(Array.from({ length }, (_, index) => ({ name, data: { index }, opts })));

/** Starts a worker, and returns it with the `errors` of its `failed` events. */
export function startWorker(queue, policy, operation, { maxOutage, ...workerOptions }: any = {}) {
  const retry = bullmqRetry(policy instanceof RetryPolicy ? policy : new RetryPolicy(policy), { maxOutage });
  const errors: unknown[] = [];
  const processor = (job) => retry.run(job, (attempt) => operation(attempt, job));
  const worker = new Worker(queue.name, processor, { connection, ...workerOptions }, backendFactory);
  worker.on('failed', (_job, error) => errors.push(error)).on('error', () => {});
  cleanups.push(() => worker.close());
  return { worker, errors };
}

export const waitForJobState = (queue, { id }: { id?: string }, state, fields = {}) =>
  waitUntil(async () => {
    expect(await queue.getJobState(id)).toBe(state);
    const job = await queue.getJob(id);
    expect(job).toMatchObject(fields);
    return job;
  });

export const waitForJobCounts = (queue, counts) =>
  waitUntil(async () => (expect(await queue.getJobCounts(...Object.keys(counts))).toMatchObject(counts), true));

export async function runJob(policy, operation, state, jobOptions = {}, workerOptions = {}) {
  const queue = openQueue();
  const { errors } = startWorker(queue, policy, operation, workerOptions);
  return { queue, errors, job: await waitForJobState(queue, await queue.add('job', {}, jobOptions), state) };
}

import { describe, expect, it, jest } from '@jest/globals';
import { DelayedError } from 'bullmq';
import { readFileSync } from 'node:fs';
import { bullmqRetry } from '../../lib/bullmq/index.js';
import { RetryPolicy } from '../../lib/index.js';
import { neverSettle } from '../support/failures.js';
import { getRejection } from '../support/outcome.js';
import { createFakeJob } from './fake-job.js';

const recorded = JSON.parse(readFileSync(new URL('stored-formats-0.1.json', import.meta.url), 'utf8'));
const runJob = (job, operation: any = () => 'ran', options = {}) =>
  bullmqRetry(new RetryPolicy(options)).run(job, operation);
const rejectAsDisconnected = () => Promise.reject(new Error('Connection is closed.'));

describe('formats recorded from version 0.1', () => {
  const { job, stalledCounter, stacktrace } = recorded;

  it('derives the same idempotency key', async () => {
    expect(await runJob(createFakeJob(job), ({ idempotencyKey }) => idempotencyKey)).toBe(recorded.idempotencyKey);
  });

  it('recognises a stall in stacktrace as handled', async () => {
    expect(await runJob(createFakeJob({ stalledCounter, stacktrace }))).toBe('ran');
  });

  it('writes the same stack for a new stall', async () => {
    expect([(await getRejection(runJob(createFakeJob({ stalledCounter })))).stack]).toEqual(stacktrace);
  });
});

describe('the third run of a job that has stalled once', () => {
  const createStalledJob = (lines: string[], fields = {}) =>
    createFakeJob({
      stalledCounter: 1,
      attemptsStarted: 3,
      logs: lines.map((line) => `nestjs-safe-retry: ${line}`),
      ...fields,
    });

  it.each([[['run 2 is waiting to start']], [['stall 1 was handled', 'run 2 is no longer waiting']]])(
    'runs the operation after the log %j',
    async (lines) => expect(await runJob(createStalledJob(lines))).toBe('ran'),
  );

  it.each([[[]], [['run 1 is waiting to start']], [['run 2 is waiting to start', 'run 2 is no longer waiting']]])(
    'fails as ambiguous after the log %j',
    (lines) => expect(runJob(createStalledJob(lines))).rejects.toMatchObject({ code: 'JOB_STALLED' }),
  );

  it('is requeued without running if the log cannot be read', async () => {
    const [job, operation] = [
      createStalledJob([], { queue: { backend: { getJobLogs: rejectAsDisconnected } } }),
      jest.fn(),
    ];
    await expect(runJob(job, operation)).rejects.toBeInstanceOf(DelayedError);
    expect(operation).not.toHaveBeenCalled();
  });

  it('fails as ambiguous if the log cannot be written', async () => {
    await expect(runJob(createStalledJob([], { log: rejectAsDisconnected }))).rejects.toMatchObject({
      code: 'JOB_STALLED',
    });
  });
});

describe('the waiting marker', () => {
  const createRetriedJob = (fields) => createFakeJob({ attemptsMade: 1, failedReason: 'boom', ...fields });

  it('is not written for an attempt that starts immediately', async () => {
    const job = createFakeJob();
    await runJob(job);
    expect(job.logs).toEqual([]);
  });

  it('is set during beforeRetry, and cleared before the operation', async () => {
    const job = createRetriedJob({});
    expect(await runJob(job, () => [...job.logs], { beforeRetry() {} })).toEqual([
      'nestjs-safe-retry: run 1 is waiting to start',
      'nestjs-safe-retry: run 1 is no longer waiting',
    ]);
  });

  it.each([
    ['cannot be cleared', { log: rejectAsDisconnected }],
    ['is not cleared within attemptTimeout', { extendLock: neverSettle }],
  ])('requeues the job without running it if the marker %s', async (_name, fields) => {
    const operation = jest.fn();
    const result = runJob(createRetriedJob(fields), operation, { beforeRetry() {}, attemptTimeout: 10 });
    await expect(result).rejects.toBeInstanceOf(DelayedError);
    expect(operation).not.toHaveBeenCalled();
  });
});

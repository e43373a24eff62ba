import { describe, expect, it, jest } from '@jest/globals';
import { DelayedError, UnrecoverableError } from 'bullmq';
import { getGiveUpInfo, RetryControl, RetryModule, RetryPolicy, RetryService } from '../../../lib/index.js';
import { startApplication } from '../../support/applications.js';
import {
  createFailingOperation,
  createFailure,
  createFlakyOperation,
  createHttpError,
  neverSettle,
} from '../../support/failures.js';
import { useEvents } from '../../support/logs.js';
import { getRejection } from '../../support/outcome.js';
import { waitUntil } from '../../support/wait-until.js';
import { openQueue, SHORT_DELAY, waitForJobState, runJob, LONG_DELAY, useBackend, startWorker } from './support.js';

const events = useEvents();
useBackend();

async function startApplicationWithMailPolicy(options) {
  const app = await startApplication({ imports: [RetryModule.forRoot({ policies: { mail: options } })] });
  return { app, control: app.get(RetryControl), policy: app.get(RetryService).policy('mail') };
}

describe('a job run by bullmqRetry', () => {
  it("is retried on the policy's schedule, with no options on the queue or the worker", async () => {
    const operation = jest.fn<any>(createFlakyOperation(2));
    const { job } = await runJob(SHORT_DELAY, operation, 'completed');
    expect(job).toMatchObject({ returnvalue: 'ok', attemptsMade: 3 });
    expect(events('retry').map(({ attempt, delay }) => [attempt, delay])).toEqual([
      [1, 5],
      [2, 10],
    ]);
    const attempts: any[] = operation.mock.calls.map(([attempt]) => attempt);
    expect(attempts.map(({ number }) => number)).toEqual([1, 2, 3]);
    expect(new Set(attempts.map(({ idempotencyKey }) => idempotencyKey)).size).toBe(1);
  });

  it("fails with its last error after the policy's maxAttempts, which overrides the job's options", async () => {
    const error = new Error('boom');
    const operation = createFailingOperation(() => error);
    const jobOptions = { attempts: 9, backoff: { type: 'unregistered' } };
    const { job, errors } = await runJob({ ...SHORT_DELAY, maxAttempts: 3 }, operation, 'failed', jobOptions);
    expect(operation.callTimes).toHaveLength(3);
    expect(job.failedReason).toBe('boom');
    expect(errors[0]).toBe(error);
    expect(getGiveUpInfo(error)).toMatchObject({ reason: 'max-attempts', attempts: 3 });
  });

  it.each([
    ['a permanent failure', createFailure('permanent'), 'not-retryable'],
    ['an ambiguous failure', createFailure('ambiguous'), 'not-idempotent'],
    ['a 500 to a POST', createHttpError(500, 'post'), 'not-idempotent'],
    ["BullMQ's UnrecoverableError", new UnrecoverableError('no'), 'not-retryable'],
    ['a Retry-After above maxRetryAfter', createFailure('throttled', '2h'), 'max-retry-after'],
  ])('fails without a retry on %s', async (_name, error, reason) => {
    const operation = createFailingOperation(() => error);
    await runJob(SHORT_DELAY, operation, 'failed', { attempts: 5 });
    expect(operation.callTimes).toHaveLength(1);
    expect(events('give-up')).toMatchObject([{ reason, attempts: 1 }]);
  });

  it('retries an attempt that timed out if the policy is idempotent', async () => {
    const operation = jest.fn<any>(() => 'ok').mockImplementationOnce(neverSettle);
    await runJob({ ...SHORT_DELAY, idempotent: true, attemptTimeout: 20 }, operation, 'completed');
    expect((operation.mock.calls[0]![0] as any).signal.aborted).toBe(true);
    expect(events('retry')).toMatchObject([{ kind: 'ambiguous' }]);
  });

  it.each([
    ['its backoff', LONG_DELAY, () => new Error('boom'), 1_800_000, 5_400_000],
    ['a Retry-After delay', SHORT_DELAY, () => createHttpError(429, 'get', { 'retry-after': '40' }), 40_000, 50_000],
  ])('is delayed in Redis by %s, with jitter', async (_name, options, createError, minMs, maxMs) => {
    const queue = openQueue();
    startWorker(queue, { ...options, jitter: 'proportional' }, createFailingOperation(createError), { maxOutage: 0 });
    await queue.addBulk(Array.from({ length: 30 }, () => ({ name: 'job', data: {} })));
    await waitUntil(async () => (expect(await queue.getDelayedCount()).toBe(30), true));
    const delays = (await queue.getDelayed()).map(({ delay }) => delay);
    expect(Math.min(...delays)).toBeGreaterThanOrEqual(minMs);
    expect(Math.max(...delays)).toBeLessThanOrEqual(maxMs);
    expect(new Set(delays).size).toBeGreaterThan(25);
  });

  it('counts totalTimeout from when the job was first due', async () => {
    const timestamp = Date.now() - 3_600_000;
    await runJob({ ...SHORT_DELAY, totalTimeout: '30m' }, createFailingOperation(), 'failed', { timestamp });
    expect(events('give-up')).toMatchObject([{ reason: 'total-timeout', attempts: 1 }]);
    await runJob({ ...SHORT_DELAY, totalTimeout: '30m' }, createFlakyOperation(1), 'completed', {
      timestamp,
      delay: 3_600_000,
    });
  });

  it('reports total-timeout like execute when a running attempt exceeds totalTimeout', async () => {
    const policy = new RetryPolicy({ totalTimeout: 1000 });
    const [executeError, { errors }] = await Promise.all([
      getRejection(policy.execute(neverSettle)),
      runJob(policy, neverSettle, 'failed'),
    ]);
    await waitUntil(() => errors.length > 0);
    expect(getGiveUpInfo(errors[0])).toEqual(getGiveUpInfo(executeError));
    expect(getGiveUpInfo(errors[0])).toMatchObject({ reason: 'total-timeout', attempts: 1 });
  });

  it('retries an error that an inner policy gave up on', async () => {
    const [inner, operation] = [new RetryPolicy({ ...SHORT_DELAY, maxAttempts: 2 }), createFlakyOperation(3)];
    const { job } = await runJob(SHORT_DELAY, () => inner.execute(operation), 'completed');
    expect(job.attemptsMade).toBe(2);
  });

  it('polls by retryOnResult, runs beforeRetry, and completes with the fallback', async () => {
    const beforeRetry = jest.fn();
    const options = { ...SHORT_DELAY, maxAttempts: 2, retryOnResult: () => true, beforeRetry };
    const fallback = (error, { args, reason }) => [error.lastResult, args[0].name, reason];
    const { job } = await runJob({ ...options, fallback }, () => 'pending', 'completed');
    expect(job.returnvalue).toEqual(['pending', 'job', 'max-attempts']);
    expect(beforeRetry.mock.calls).toMatchObject([[{ attempt: 1 }]]);
  });

  it('is retried when the operation throws undefined', async () => {
    const operation = createFlakyOperation(1, () => undefined);
    expect((await runJob(SHORT_DELAY, operation, 'completed')).job.attemptsMade).toBe(2);
  });

  it('can move itself to the delayed set, which uses no attempt', async () => {
    const operation = async ({ number }, job) => {
      if (job.attemptsStarted > 1) return number;
      await job.moveToDelayed(Date.now() + 5, job.token);
      throw new DelayedError();
    };
    expect((await runJob(SHORT_DELAY, operation, 'completed')).job.returnvalue).toBe(1);
    expect(events('retry')).toEqual([]);
  });

  it('stays in the queue while the circuit is open', async () => {
    const [queue, operation] = [openQueue(), createFailingOperation()];
    startWorker(queue, { ...LONG_DELAY, circuitBreaker: { minCalls: 2, openFor: '1h' } }, operation);
    await queue.addBulk(Array.from({ length: 5 }, () => ({ name: 'job', data: {} })));
    await waitUntil(async () => (expect(await queue.getDelayedCount()).toBe(5), true));
    expect(operation.callTimes).toHaveLength(2);
    expect(events('refusal')[0].reason).toBe('circuit-open');
  });
});

describe("a job's own options", () => {
  it.each([
    [{}, { attempts: 6, backoff: 1 }, 6],
    [{}, { attempts: 1 }, 1],
    [SHORT_DELAY, { attempts: 2 }, 2],
    [{}, { backoff: 1 }, 4],
    [{ maxAttempts: 4 }, { attempts: 6, backoff: 1 }, 4],
  ])('with the policy %j and the job options %j, makes %i attempts', async (options, jobOptions, attemptsMade) => {
    const { job } = await runJob(options, createFailingOperation(), 'failed', jobOptions);
    expect(job.attemptsMade).toBe(attemptsMade);
    expect(events('give-up')).toMatchObject([{ reason: 'max-attempts', attempts: attemptsMade }]);
  });

  it.each([
    [{}, { type: 'fixed', delay: 600_000 }, undefined, 600_000],
    [{}, { type: 'custom' }, undefined, 700_000],
    [{ jitter: 'none' }, { type: 'fixed', delay: 10 }, 50_000, 50_000],
    [{ jitter: 'none' }, { type: 'custom' }, 50_000, 50_000],
    [{ maxDelay: '1m' }, { type: 'fixed', delay: 600_000 }, undefined, 60_000],
    [{ ...LONG_DELAY, jitter: 'none' }, { type: 'fixed', delay: 600_000 }, undefined, 3_600_000],
  ])(
    'with the policy %j, the backoff %j and Retry-After %p, waits %i ms',
    async (options, backoff, retryAfter, delayMs) => {
      const operation = createFailingOperation(() => createFailure('throttled', retryAfter));
      const settings = { backoffStrategy: async () => 700_000 };
      expect((await runJob(options, operation, 'delayed', { backoff }, { settings })).job.delay).toBe(delayMs);
    },
  );

  it('follows an exponential backoff', async () => {
    await runJob({}, createFlakyOperation(3), 'completed', { backoff: { type: 'exponential', delay: 3 } });
    expect(events('retry').map(({ delay }) => delay)).toEqual([3, 6, 12]);
  });

  it("are overridden by the module's defaults", async () => {
    const root = RetryModule.forRoot({ defaults: { maxAttempts: 2 }, policies: { mail: {} } });
    const policy = (await startApplication({ imports: [root] })).get(RetryService).policy('mail');
    const { job } = await runJob(policy, createFailingOperation(), 'failed', { attempts: 6, backoff: 1 });
    expect(job.attemptsMade).toBe(2);
  });
});

describe('directives', () => {
  it.each([{ pause: '1h' }, { blockedFeatures: ['news'] }])(
    '%j keeps a job in the queue until the directive is removed',
    async (directive) => {
      const { control, policy } = await startApplicationWithMailPolicy({ feature: 'news', maxAttempts: 1 });
      const { id } = control.apply(directive);
      const operation = createFlakyOperation(0);
      const { queue, job } = await runJob(policy, operation, 'delayed');
      expect([job.attemptsMade, operation.callTimes.length]).toEqual([0, 0]);
      expect(job.delay).toBeLessThanOrEqual(10_000);
      control.lift(id);
      await job.promote();
      await waitForJobState(queue, job, 'completed', { attemptsMade: 1 });
    },
  );

  it('delayFactor extends the delay, and maxAttempts applies to a job that is already delayed', async () => {
    const { control, policy } = await startApplicationWithMailPolicy({ ...LONG_DELAY, jitter: 'none' });
    control.apply({ delayFactor: 3, ttl: '1d' });
    const operation = createFailingOperation();
    const { queue, job } = await runJob(policy, operation, 'delayed');
    expect(job.delay).toBe(3 * 3_600_000);
    control.apply({ maxAttempts: 1 });
    await job.promote();
    await waitForJobState(queue, job, 'failed', { failedReason: 'boom' });
    expect(operation.callTimes).toHaveLength(1);
  });
});

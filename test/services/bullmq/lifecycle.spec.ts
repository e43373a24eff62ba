import { describe, expect, it } from '@jest/globals';
import { BullModule, getQueueToken, Processor, WorkerHost } from '@nestjs/bullmq';
import { Inject } from '@nestjs/common';
import { UnrecoverableError } from 'bullmq';
import { randomUUID } from 'node:crypto';
import { bullmqRetry } from '../../../lib/bullmq/index.js';
import { RetryModule, RetryService } from '../../../lib/index.js';
import { startApplication } from '../../support/applications.js';
import { createFailure, createFlakyOperation } from '../../support/failures.js';
import { waitUntil } from '../../support/wait-until.js';
import { LONG_DELAY, redis, runJob, SHORT_DELAY, useBackend, waitForJobState } from './support.js';

useBackend();

describe('with @nestjs/bullmq', () => {
  async function startMailApplication(operation, policy) {
    const name = randomUUID();
    @Processor(name)
    class MailProcessor extends WorkerHost {
      private readonly retry;

      constructor(@Inject(RetryService) retry: RetryService) {
        super();
        this.retry = bullmqRetry(retry.policy('mail'));
      }

      process(job) {
        return this.retry.run(job, operation);
      }
    }
    const app = await startApplication({
      imports: [
        RetryModule.forRootAsync({ useFactory: async () => ({ policies: { mail: policy } }) }),
        BullModule.forRoot({ connection: redis.connection }),
        BullModule.registerQueue({ name }),
      ],
      providers: [MailProcessor],
    });
    return { app, queue: app.get(getQueueToken(name)) };
  }

  it('uses a policy that is configured after the processor was declared', async () => {
    const { queue } = await startMailApplication(createFlakyOperation(5), { ...SHORT_DELAY, maxAttempts: 6 });
    await waitForJobState(queue, await queue.add('job', {}), 'completed', { attemptsMade: 6 });
  });

  it.each([
    ['a refused connection', createFailure('transient'), 'delayed', 1],
    ['a closed pool', new TypeError('pool is closed'), 'delayed', 0],
    ['UnrecoverableError', new UnrecoverableError('no'), 'failed', 1],
    ["a server's 400", Object.assign(new Error('bad'), { status: 400 }), 'failed', 1],
  ])(
    'for a job that fails with %s during shutdown, requeues only if the error may come from the shutdown',
    async (_name, error, state, attemptsMade) => {
      const operation = () => (app.get(RetryService).shutdown(), Promise.reject(error));
      const { app, queue } = await startMailApplication(operation, LONG_DELAY);
      await waitForJobState(queue, await queue.add('job', {}), state, { attemptsMade });
    },
  );

  it('requeues a job whose beforeRetry fails during shutdown', async () => {
    const beforeRetry = () => (app.get(RetryService).shutdown(), Promise.reject(new TypeError('pool is closed')));
    const { app, queue } = await startMailApplication(createFlakyOperation(1), { initialDelay: 1, beforeRetry });
    const job = await queue.add('job', {});
    await waitUntil(async () => (expect((await queue.getJob(job.id))?.delay).toBeGreaterThan(4000), true));
    await waitForJobState(queue, job, 'delayed', { attemptsMade: 1 });
  });

  it('leaves the backlog in order for another worker after shutdown has started', async () => {
    const operation = createFlakyOperation(0);
    const { app, queue } = await startMailApplication(operation, LONG_DELAY);
    app.get(RetryService).shutdown();
    const [first] = await queue.addBulk(Array.from({ length: 200 }, () => ({ name: 'job', data: {} })));
    await waitForJobState(queue, first, 'delayed', { attemptsMade: 0 });
    expect(await queue.getWaitingCount()).toBeGreaterThan(190);
    expect(operation.callTimes).toEqual([]);
  });
});

it('keeps a delayed retry through a restart of Redis from a snapshot', async () => {
  const { queue, job } = await runJob(LONG_DELAY, createFlakyOperation(1), 'delayed');
  await redis.client.save();
  await redis.stop();
  await redis.start();
  await (await waitForJobState(queue, job, 'delayed')).promote();
  await waitForJobState(queue, job, 'completed', { attemptsMade: 2 });
});

import { expect, it, jest } from '@jest/globals';
import { bullmqRetry } from '../../lib/bullmq/index.js';
import { RetryControl, RetryModule, RetryPolicy, RetryService } from '../../lib/index.js';
import { startApplication } from '../support/applications.js';
import { neverSettle } from '../support/failures.js';
import { createFakeJob } from './fake-job.js';

it.each(['mail', { maxAttempts: 3 }, undefined])('rejects %j in place of a policy', (policy: any) => {
  expect(() => bullmqRetry(policy)).toThrow('bullmqRetry() needs a RetryPolicy');
});

it.each([
  ["a job's data", { to: 'someone' }, /needs the Job/],
  ['a sandboxed job', createFakeJob({ moveToFailed: undefined }), /not in a sandbox/],
  ['a job without stalledCounter', createFakeJob({ stalledCounter: undefined }), /5\.50 or later/],
])('rejects %s without running the operation', async (_name, job, message) => {
  const operation = jest.fn();
  await expect(bullmqRetry(new RetryPolicy()).run(job, operation)).rejects.toThrow(message);
  expect(operation).not.toHaveBeenCalled();
});

it('rejects a promise passed as the operation', async () => {
  await expect(bullmqRetry(new RetryPolicy()).run(createFakeJob(), neverSettle() as any)).rejects.toThrow(
    /needs a function/,
  );
});

it('fails a job without a retry when its signal aborts', async () => {
  const [job, controller] = [createFakeJob({ opts: { attempts: 5 } }), new AbortController()];
  const cancel = () => (controller.abort(new Error('cancelled')), neverSettle());
  await expect(bullmqRetry(new RetryPolicy()).run(job, cancel, controller)).rejects.toThrow('cancelled');
  expect(job.opts.attempts).toBe(1);
});

it('lets BullMQ retry a paused job if requeueing it fails', async () => {
  const app = await startApplication({ imports: [RetryModule.forRoot({ policies: { mail: { maxAttempts: 1 } } })] });
  app.get(RetryControl).apply({ pause: '1m' });
  const job = createFakeJob({ moveToDelayed: () => Promise.reject(new Error('Connection is closed.')) });
  await expect(bullmqRetry(app.get(RetryService).policy('mail')).run(job, neverSettle)).rejects.toThrow('closed');
  expect(job.opts.attempts).toBe(2);
});

it.each([
  [{ maxOutage: 'long' }, "bullmqRetry(): maxOutage is 'long'"],
  [{ maxOutage: -1 }, 'bullmqRetry(): maxOutage is -1'],
  [{ maxoutage: '1m' }, 'Did you mean maxOutage?'],
])('rejects the options %j', (options: any, message) => {
  expect(() => bullmqRetry(new RetryPolicy(), options)).toThrow(message);
});

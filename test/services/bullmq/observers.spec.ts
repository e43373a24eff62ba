import { afterEach, expect, it, jest } from '@jest/globals';
import { standaloneRuntime } from '../../../lib/core/runtime/runtime.js';
import { configureRetryForTests } from '../../../lib/testing/index.js';
import { createFlakyOperation } from '../../support/failures.js';
import { runJob, SHORT_DELAY, useBackend } from './support.js';

useBackend();
afterEach(() => {
  standaloneRuntime.callObserver = undefined;
  configureRetryForTests().restore();
});

it.each([
  ['completed', 1, 'success'],
  ['failed', 2, 'failure'],
])('measures a job that has %s after a retry as one call with two attempts', async (state, failureCount, outcome) => {
  const observer = (standaloneRuntime.callObserver = { recordCall: jest.fn(), recordAttempt: jest.fn() });
  await runJob({ ...SHORT_DELAY, maxAttempts: 2 }, createFlakyOperation(failureCount), state);
  expect(observer.recordCall.mock.calls).toMatchObject([[{ outcome, retried: true }]]);
  expect(observer.recordAttempt.mock.calls).toMatchObject([
    [{ outcome: 'failure', retried: false }],
    [{ outcome, retried: true }],
  ]);
});

it('runs an idempotent job twice after the test kit fails its first attempt', async () => {
  const operation = createFlakyOperation(0);
  configureRetryForTests().injectFailure('mail', { when: 'after' });
  await runJob({ ...SHORT_DELAY, name: 'mail', idempotent: true }, operation, 'completed');
  expect(operation.callTimes).toHaveLength(2);
});

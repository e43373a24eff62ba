import { expect, it } from '@jest/globals';
import { Retryable, RetryModule, RetryService } from '../../lib/index.js';
import { compileModule, startApplication } from '../support/applications.js';
import { createFailingOperation, createFlakyOperation } from '../support/failures.js';
import { startApplicationWithPolicy } from '../support/policies.js';
import { advanceTime, runTimersAndTrack, sleep, trackPromise, useFakeTimers } from '../support/time.js';

useFakeTimers();

it('lists each state once, before any call, with only the enabled limiters', async () => {
  class Orders {
    @Retryable({ budget: false })
    async own() {}

    @Retryable({ policy: 'db', idempotent: true })
    async usesNamedPolicy() {}
  }
  const app = await startApplication({ imports: [RetryModule.forRoot({ policies: { db: {} } })], providers: [Orders] });
  const idle = { openCalls: 0, failuresInARow: 0, partitions: 0, paused: false };
  expect(app.get(RetryService).stats()).toEqual([
    { policy: 'db', ...idle, budget: { tokens: 10, queued: 0 } },
    { policy: 'Orders.own', ...idle },
  ]);
});

it.each([
  ['a misspelt name', 'bd'],
  ['delays that clash', { policy: 'db', initialDelay: '1h' }],
])('omits a method with %s, whose calls report it', async (_what, options) => {
  class Orders {
    @Retryable(options) async place() {}
  }
  const app = await compileModule({ imports: [RetryModule.forRoot({ policies: { db: {} } })], providers: [Orders] });
  await expect(app.get(Orders).place()).rejects.toMatchObject({ name: 'RetryConfigError' });
  expect(app.get(RetryService).stats()).toMatchObject([{ policy: 'db' }]);
});

it('counts running, queued and waiting calls, and returns to zero', async () => {
  const { policy, retry } = await startApplicationWithPolicy({ concurrency: 2, jitter: 'none' });
  trackPromise(policy.execute(createFlakyOperation(1)));
  await advanceTime(0);
  for (let count = 0; count < 5; count++) trackPromise(policy.execute(() => sleep(100)));
  expect(retry.stats()).toMatchObject([{ openCalls: 6, failuresInARow: 1, concurrency: { running: 2, queued: 3 } }]);
  await advanceTime(1000);
  expect(retry.stats()).toMatchObject([{ openCalls: 0, failuresInARow: 0, concurrency: { running: 0, queued: 0 } }]);
});

it('shows an empty budget', async () => {
  const { policy, retry } = await startApplicationWithPolicy({ jitter: 'none' });
  for (let count = 0; count < 50; count++) trackPromise(policy.execute(createFailingOperation()));
  await advanceTime(600);
  const { tokens, queued } = retry.stats()[0]!.budget!;
  expect(tokens).toBeLessThan(1);
  expect(queued).toBeGreaterThanOrEqual(40);
});

it('shows the worst partition, and no partition key', async () => {
  const options = { maxAttempts: 1, circuitBreaker: { minCalls: 20 }, adaptiveThrottle: true };
  const { policy, retry } = await startApplicationWithPolicy(options);
  await policy.execute(createFlakyOperation(0), { partition: 'SECRET-up' });
  await runTimersAndTrack(
    Promise.allSettled(
      [...Array(20)].map(() => policy.execute(createFailingOperation(), { partition: 'SECRET-down' })),
    ),
  );
  const [stats] = retry.stats();
  expect(stats).toMatchObject({ partitions: 2, failuresInARow: 20, circuitBreaker: { state: 'open' } });
  expect(stats!.adaptiveThrottle!.refusalRate).toBeGreaterThan(0);
  expect(JSON.stringify(stats)).not.toContain('SECRET');
});

it('reports paused while every call is rejected, and not during the ramp-up', async () => {
  const { control, retry } = await startApplicationWithPolicy();
  control.apply({ blockedFeatures: ['news'] });
  expect(retry.stats()[0]!.paused).toBe(false);
  control.apply({ pause: '10s' });
  await advanceTime(9999);
  expect(retry.stats()[0]!.paused).toBe(true);
  await advanceTime(501);
  expect([...Array(50)].some(() => retry.stats()[0]!.paused)).toBe(false);
});

// A user's test, for jest and for vitest. The setup file has called `configureRetryForTests()`.
import { Test } from '@nestjs/testing';
import { Periodic, Retryable, RetryModule } from 'nestjs-safe-retry';
import { configureRetryForTests } from 'nestjs-safe-retry/testing';
// @ts-expect-error: written for each runner, to export `jest` or `vi`
import { runner } from './runner';

declare const it: any, expect: any, afterEach: any;

class Mailer {
  calls = 0;
  syncs = 0;

  @Retryable('mail')
  async send() {
    if (++this.calls < 3) throw new Error('boom');
    return 'sent';
  }

  @Periodic('1s', { name: 'sync' })
  async sync() {
    this.syncs++;
  }
}

function startApplication() {
  const root = RetryModule.forRoot({ logging: false, policies: { mail: { initialDelay: '10s', jitter: 'none' } } });
  return Test.createTestingModule({ imports: [root], providers: [Mailer] })
    .compile()
    .then((app) => app.init());
}

afterEach(() => {
  runner.useRealTimers();
  configureRetryForTests({ skipWaits: true }).reset();
});

// This test runs first, so that it depends only on the setup file.
it('retries a named policy on an instance made with new', async () => {
  const mailer = new Mailer();
  expect(await mailer.send()).toBe('sent');
  expect(mailer.calls).toBe(3);
});

it.each(['useRealTimers', 'useFakeTimers'])('skips and records the retry delays after %s', async (timers: string) => {
  const app = await startApplication();
  runner[timers]();
  expect(await app.get(Mailer).send()).toBe('sent');
  expect(configureRetryForTests().waits('mail')).toEqual([10_000, 20_000]);
  await app.close();
});

it('advances through the retry delays with fake timers', async () => {
  configureRetryForTests({ skipWaits: false });
  runner.useFakeTimers();
  const app = await startApplication();
  const mailer = app.get(Mailer);
  const sent = mailer.send();
  const calls: number[] = [];
  for (const step of [9_999, 1, 19_999, 1]) {
    await runner.advanceTimersByTimeAsync(step);
    calls.push(mailer.calls);
  }
  expect(calls).toEqual([1, 2, 2, 3]);
  expect(await sent).toBe('sent');
  await app.close();
});

it('runs a periodic job only through runJob', async () => {
  runner.useFakeTimers();
  const app = await startApplication();
  await runner.advanceTimersByTimeAsync(10_000);
  await configureRetryForTests().runJob(app, 'sync');
  expect(app.get(Mailer).syncs).toBe(1);
  await app.close();
});

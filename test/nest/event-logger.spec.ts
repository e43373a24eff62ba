import { afterEach, beforeEach, expect, it, jest } from '@jest/globals';
import { Logger } from '@nestjs/common';
import { CallRejectedError, Retryable, RetryPolicy, RetryTimeoutError } from '../../lib/index.js';
import { configureRetryForTests } from '../../lib/testing/index.js';
import { createFailingOperation, createFailure, createFlakyOperation, createHttpError } from '../support/failures.js';
import { startApplicationWithPolicy, createSensitiveError } from '../support/policies.js';
import { advanceTime, runTimersAndTrack, useFakeTimers } from '../support/time.js';

useFakeTimers();

let lines: string[];
beforeEach(() => {
  lines = [];
  for (const level of ['error', 'warn', 'debug'] as const) {
    jest.spyOn(Logger.prototype, level).mockImplementation(function (this: any, ...parts) {
      // On a slow machine, Nest 10 logs warnings of its own.
      if (this.context === 'Retry') lines.push(`${level} ${parts.join()}`);
    });
  }
});
afterEach(() => {
  jest.restoreAllMocks();
});

const failure = new Error('boom');
const failCalls = (policy, times) =>
  Promise.allSettled([...Array(times)].map(() => policy.execute(() => Promise.reject(failure))));
const countLoggedEvents = () => lines.reduce((sum, line) => sum + Number(/^\w+ (\d+) more/.exec(line)?.[1] ?? 1), 0);

it('says why a first failure was not retried, and which option to change', async () => {
  const { policy } = await startApplicationWithPolicy();
  await runTimersAndTrack(policy.execute(createFailingOperation(() => createHttpError(500, 'post'))));
  expect(lines).toEqual([
    'warn "mail": attempt 1: ambiguous failure, status 500; gave up: not-idempotent ' +
      '(it may have taken effect; set idempotent if running it twice is harmless)',
  ]);
});

it('gives the attempt, the Retry-After delay and the next delay of a retry', async () => {
  const { policy } = await startApplicationWithPolicy({ maxAttempts: 2, jitter: 'none' });
  await runTimersAndTrack(policy.execute(createFailingOperation(() => createFailure('throttled', 2000))));
  expect(lines).toEqual([
    'warn "mail": attempt 1: throttled failure, Retry-After 2000 ms; next in 2000 ms',
    'warn "mail": attempt 2: throttled failure, Retry-After 2000 ms; gave up: max-attempts (raise maxAttempts)',
  ]);
});

it.each(['attemptTimeout', 'totalTimeout'])('names %s, and nothing of the attempt before', async (limit) => {
  const { policy } = await startApplicationWithPolicy({ [limit]: '5s' });
  const refused = Object.assign(createHttpError(503), { code: 'ERR_BAD_RESPONSE' });
  await runTimersAndTrack(
    policy.execute(({ number }) => (number === 1 ? Promise.reject(refused) : new Promise(() => {}))),
  );
  expect(lines[1]).toContain(`attempt 2: ambiguous failure, exceeded ${limit}; gave up`);
});

const timeout = new RetryTimeoutError('inner', 'attemptTimeout');
const greylisted = Object.assign(new Error('Try later'), { code: 'EENVELOPE', responseCode: 450 });

it.each([
  ['throttled failure, rejected by an inner policy (circuit-open)', new CallRejectedError('inner', 'circuit-open')],
  ['ambiguous failure, exceeded attemptTimeout', new Error('wrapped', { cause: timeout })],
  ['ambiguous failure, status 502', Object.assign(createHttpError(502), { cause: timeout })],
  ['ambiguous failure, status 504', createHttpError(504)],
  ['transient failure, EENVELOPE, reply 450', greylisted],
  ['transient failure, EENVELOPE, reply 450', new Error('wrapped', { cause: greylisted })],
])('says "%s"', async (description, error) => {
  const { policy } = await startApplicationWithPolicy({ maxAttempts: 1 });
  await runTimersAndTrack(policy.execute(() => Promise.reject(error)));
  expect(lines[0]).toContain(`attempt 1: ${description}; gave up`);
});

it('logs the stack frames of a failed hook on one line, also if it threw inside a dependency', async () => {
  const bug = new Error('SECRET');
  const foreign = ['node:fs:1:2', 'a (node:fs:3:4)', ...Array(5).fill('b (/app/node_modules/b/index.js:5:6)')];
  bug.stack = ['Error: SECRET', ...foreign, 'onRetry (/app/hooks.js:7:8)'].join('\n    at ');
  const { policy } = await startApplicationWithPolicy({ onRetry: () => Promise.reject(bug) });
  await runTimersAndTrack(policy.execute(createFlakyOperation(1)));
  expect(lines[1]).toBe(
    'error "mail": onRetry failed with Error (unknown failure), at node:fs:1:2, at onRetry (/app/hooks.js:7:8)',
  );
});

it('logs only hook errors under the test kit, until logging is enabled or the kit is restored', async () => {
  const { policy } = await startApplicationWithPolicy({ onRetry: () => Promise.reject(failure) });
  const levels = async () => {
    lines = [];
    for (const one of [policy, new RetryPolicy()]) await runTimersAndTrack(one.execute(createFlakyOperation(1)));
    return lines.map((line) => line.split(' ')[0]);
  };
  const kit = configureRetryForTests();
  const quiet = await levels();
  configureRetryForTests({ logging: true });
  const asked = await levels();
  configureRetryForTests({ logging: false });
  kit.restore();
  expect([quiet, asked, await levels()]).toEqual([['error'], ['warn', 'error', 'warn'], ['warn', 'error', 'warn']]);
});

it('logs a policy that is in no application, and nothing with logging off', async () => {
  await runTimersAndTrack(
    (await startApplicationWithPolicy({}, [], { logging: false })).policy.execute(createFailingOperation()),
  );
  await runTimersAndTrack(new RetryPolicy({ name: 'alone' }).execute(createFlakyOperation(1)));
  expect(lines).toEqual([expect.stringContaining('"alone": attempt 1')]);
});

it('turns 10,000 failures a second into a few lines that account for all of them', async () => {
  const { app, policy } = await startApplicationWithPolicy({ maxAttempts: 1 });
  for (let second = 0; second < 12; second++) {
    await failCalls(policy, 10_000);
    await advanceTime(1000);
  }
  await app.close();
  expect(lines).toHaveLength(7);
  expect(countLoggedEvents()).toBe(120_000);
});

it('stays within a few lines for each group when many policies fail', async () => {
  const { app, policy } = await startApplicationWithPolicy({ maxAttempts: 1 });
  for (let count = 0; count < 500; count++) await failCalls(policy.with({ name: `policy ${count}` }), 10);
  await app.close();
  expect(lines).toHaveLength(21 * 6);
  expect(countLoggedEvents()).toBe(5000);
});

it('states the age of a late summary, and then logs in full again', async () => {
  const { policy } = await startApplicationWithPolicy({ maxAttempts: 1 });
  await failCalls(policy, 100);
  await advanceTime(3_600_000);
  await failCalls(policy, 1);
  expect(lines.slice(5)).toEqual([expect.stringContaining('95 more like this, until 3600 s ago'), lines[0]]);
});

it('lets neither a burst of events nor polling hide another failure', async () => {
  const { policy } = await startApplicationWithPolicy({ initialDelay: 1, multiplier: 1 });
  await runTimersAndTrack(policy.with({ maxAttempts: 20, retryOnResult: () => true }).execute(createFlakyOperation(0)));
  expect(lines[0]).toMatch(/^debug /);
  await failCalls(policy.with({ maxAttempts: 1 }), 100);
  await runTimersAndTrack(
    policy.execute(createFlakyOperation(2, (attempt) => (attempt === 1 ? failure : createFailure('permanent')))),
  );
  expect(lines.slice(-2)).toEqual([expect.stringMatching(/^warn .*next in/), expect.stringContaining('not-retryable')]);
});

it('keeps arguments, URLs, SQL, addresses and headers out of every line', async () => {
  const onRetry = () => Promise.reject(createSensitiveError());
  const onGiveUp = () => Promise.reject('SECRET');
  const options = { onRetry, onGiveUp, partitionBy: (to) => to, circuitBreaker: { minCalls: 2 } };
  const { policy } = await startApplicationWithPolicy(options);
  class Mailer {
    @Retryable(policy)
    async send(_to) {
      throw createSensitiveError();
    }
  }
  await runTimersAndTrack(new Mailer().send('SECRET@example.com'));
  await runTimersAndTrack(new Mailer().send('SECRET@example.com'));
  const log = lines.join('\n');
  for (const part of ['next in', 'gave up', 'rejected a call', 'circuit is open', 'onRetry failed', 'policies.ts']) {
    expect(log).toContain(part);
  }
  expect(log).not.toMatch(/SECRET/i);
});

it.each(['\n', '\r', '\u2028', '\u0085', '\u001b[2J'])('keeps %j in a name as text', async (character) => {
  const name = `mail${character}ERROR forged`;
  const { policy, control } = await startApplicationWithPolicy({ name, maxAttempts: 1 });
  await failCalls(policy, 1);
  control.apply({ policy: name, pause: '1m' });
  await failCalls(policy, 1);
  expect(lines).toHaveLength(3);
  for (const line of lines) {
    expect(line).toMatch(/^[ -~]+$/);
    expect(JSON.parse(/".*"/.exec(line)![0])).toBe(name);
  }
});

import { describe, expect, it } from '@jest/globals';
import { Module } from '@nestjs/common';
import { defer, lastValueFrom } from 'rxjs';
import { backoffRetry, getGiveUpInfo, Retryable, RetryControl, RetryModule, RetryService } from '../../lib/index.js';
import { compileModule, startApplication } from '../support/applications.js';
import { createFailingOperation, createFlakyOperation } from '../support/failures.js';
import { advanceTime, sleep, trackObservable, trackPromise, useFakeTimers } from '../support/time.js';

useFakeTimers();

const createRoot = (defaults = {}, mail = {}) =>
  RetryModule.forRoot({ defaults: { maxAttempts: 2, ...defaults }, policies: { mail: { maxAttempts: 3, ...mail } } });
const subscribe = (operator, operation = createFailingOperation()) => trackObservable(defer(operation).pipe(operator));

/** Returns the number of attempts of a failing source, or the message of a configuration error. */
async function countAttempts(operator) {
  const result = subscribe(operator);
  await advanceTime(60_000);
  return getGiveUpInfo(result.error)?.attempts ?? result.error.message;
}

describe('with one open application', () => {
  it.each([
    [undefined, 2],
    [{ initialDelay: 1 }, 2],
    [{ maxAttempts: 5 }, 5],
    ['mail', 3],
    [' mail ', 3],
  ])('backoffRetry(%j) makes %i attempts, also if it was created before start-up', async (policy, expected) => {
    const earlyOperator = backoffRetry(policy);
    await startApplication({ imports: [createRoot()] });
    expect([await countAttempts(earlyOperator), await countAttempts(backoffRetry(policy))]).toEqual([
      expected,
      expected,
    ]);
  });

  describe.each([
    [{}, 'backoffRetry'],
    [{ name: 'prices' }, 'prices'],
    ['mail', 'mail'],
  ])('backoffRetry(%j)', (policy, name) => {
    it('reports to events$ and stats', async () => {
      const retry = (await startApplication({ imports: [createRoot()] })).get(RetryService);
      const events = trackObservable(retry.events$);
      subscribe(backoffRetry(policy));
      await advanceTime(0);
      expect(events.values).toMatchObject([{ type: 'retry', policy: name }]);
      expect(retry.stats().filter((stats) => stats.policy === name)).toMatchObject([{ openCalls: 1 }]);
    });

    it('starts no attempt during a pause', async () => {
      (await startApplication({ imports: [createRoot()] })).get(RetryControl).apply({ policy: name, pause: '1m' });
      const operation = createFailingOperation();
      expect(subscribe(backoffRetry(policy), operation).error).toMatchObject({ reason: 'paused' });
      expect(operation.callTimes).toEqual([]);
    });

    it('shares one budget between operators that are created for each call', async () => {
      await startApplication({ imports: [createRoot({ budget: { burst: 5, ratio: 0, strict: true } })] });
      const operation = createFailingOperation();
      for (let index = 0; index < 100; index++) subscribe(backoffRetry(policy), operation);
      await advanceTime(1000);
      expect(operation.callTimes.length).toBeGreaterThan(100);
      expect(operation.callTimes.length).toBeLessThanOrEqual(110);
    });

    it('stops at shutdown, and makes one attempt in every shutdown hook', async () => {
      const attemptCounts: unknown[] = [];
      const runInHook = () =>
        lastValueFrom(defer(createFailingOperation()).pipe(backoffRetry(policy))).catch((error) =>
          attemptCounts.push(getGiveUpInfo(error)?.attempts),
        );
      @Module({})
      class Hooks {
        onModuleDestroy = runInHook;
        onApplicationShutdown = runInHook;
      }
      const app = await startApplication({ imports: [Hooks, createRoot()] });
      const result = subscribe(backoffRetry(policy));
      await advanceTime(0);
      await app.close();
      expect(getGiveUpInfo(result.error)).toMatchObject({ reason: 'shutdown', attempts: 1 });
      expect(attemptCounts).toEqual([1, 1]);
      // The test's clean-up closes the application a second time.
      Object.assign(app.get(Hooks), { onModuleDestroy() {}, onApplicationShutdown() {} });
    });
  });

  it('applies a breaker from the defaults to named operators only, so unrelated calls do not share one', async () => {
    await startApplication({ imports: [createRoot({ circuitBreaker: { minCalls: 1, openFor: '1h' } })] });
    const results: any[] = [];
    for (const options of [{}, { name: 'prices' }]) {
      await countAttempts(backoffRetry(options));
      results.push(subscribe(backoffRetry(options), createFlakyOperation(0)));
    }
    await advanceTime(0);
    expect(results).toMatchObject([{ value: 'ok' }, { error: { reason: 'circuit-open' } }]);
  });

  it('keeps separate state for at most 500 names', async () => {
    const retry = (await startApplication({ imports: [RetryModule.forRoot()] })).get(RetryService);
    for (let index = 0; index < 600; index++) backoffRetry({ name: `name-${index}` });
    expect(retry.stats()).toHaveLength(501);
    expect(await countAttempts(backoffRetry({ name: 'one-more' }))).toBe(4);
  });

  it('lists the registered names for an unknown one', async () => {
    await startApplication({ imports: [createRoot()] });
    expect(await countAttempts(backoffRetry('mial'))).toMatch(/^backoffRetry\(\) uses .* "mial".* one of: "mail"/);
  });

  it('does not block start-up when the forRootAsync factory itself uses an operator', async () => {
    const results: unknown[] = [];
    const useFactory = async () => {
      await sleep(1);
      results.push(await lastValueFrom(defer(createFlakyOperation(3)).pipe(backoffRetry())));
      results.push(subscribe(backoffRetry('mail')).error.message);
      return { policies: { mail: {} } };
    };
    const started = trackPromise(compileModule({ imports: [RetryModule.forRootAsync({ useFactory })] }));
    await advanceTime(60_000);
    expect(started.state).toBe('resolved');
    expect(results).toEqual(['ok', expect.stringMatching(/still building its providers.*@InjectRetryPolicy/)]);
  });
});

describe('with several open applications', () => {
  it('uses none of them, until only one is left', async () => {
    const [inline, named] = [backoffRetry(), backoffRetry('mail')];
    const stale = await startApplication({ imports: [createRoot()] });
    expect([await countAttempts(inline), await countAttempts(named)]).toEqual([2, 3]);

    await startApplication({ imports: [createRoot({ maxAttempts: 5 }, { maxAttempts: 1 })] });
    expect(await countAttempts(inline)).toBe(4);
    expect(await countAttempts(named)).toMatch(/several applications are open.*@InjectRetryPolicy.*close each/);

    await stale.close();
    expect([await countAttempts(inline), await countAttempts(named)]).toEqual([5, 1]);
  });
});

it('ignores an application whose start-up failed on an unknown policy', async () => {
  class Misspelt {
    @Retryable('mial') async send() {}
  }
  await expect(startApplication({ imports: [createRoot()], providers: [Misspelt] })).rejects.toThrow('"mial"');
  await startApplication({ imports: [createRoot()] });
  expect(await countAttempts(backoffRetry('mail'))).toBe(3);
});

it.each([
  ['a factory', { provide: 'pool', useFactory: () => Promise.reject(new Error('down')) }],
  ['a hook', { provide: 'pool', useValue: { onModuleInit: () => Promise.reject(new Error('down')) } }],
])('ignores an application whose start-up failed in %s', async (_name, provider) => {
  await expect(
    startApplication({ imports: [createRoot({}, { maxAttempts: 5 })], providers: [provider] }),
  ).rejects.toThrow('down');
  await startApplication({ imports: [createRoot()] });
  expect([await countAttempts(backoffRetry('mail')), await countAttempts(backoffRetry())]).toEqual([3, 2]);
});

describe('with no open application', () => {
  it('uses the built-in defaults for inline options, and names the fix for a name', async () => {
    await (await startApplication({ imports: [createRoot()] })).close();
    expect(await countAttempts(backoffRetry())).toBe(4);
    expect(await countAttempts(backoffRetry('mail'))).toMatch(/no open application imports RetryModule\.forRoot\(\)/);
  });
});

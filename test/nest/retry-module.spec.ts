import { describe, expect, it } from '@jest/globals';
import { Injectable, Module, Scope } from '@nestjs/common';
import { Retryable, RetryModule, RetryPolicy, RetryService } from '../../lib/index.js';
import { startApplication } from '../support/applications.js';
import { createFailingOperation, createFlakyOperation } from '../support/failures.js';
import { advanceTime, runTimersAndTrack, sleep, trackPromise, useFakeTimers } from '../support/time.js';

useFakeTimers();

const exact = { initialDelay: 100, jitter: 'none' } as const;
const getEmissionTimes = async (call) => {
  const [operation, from] = [createFailingOperation(), performance.now()];
  await runTimersAndTrack(call(operation));
  return operation.callTimes.map((time) => time - from);
};

describe('options', () => {
  const options = { defaults: { ...exact, maxAttempts: 2 }, policies: { mail: { maxAttempts: 3 } } };

  @Injectable()
  class Settings {
    async createRetryOptions() {
      return options;
    }
  }
  @Module({ providers: [Settings], exports: [Settings] })
  class SettingsModule {}

  it.each([
    ['forRoot', () => RetryModule.forRoot(options)],
    [
      'useFactory',
      () =>
        RetryModule.forRootAsync({
          imports: [SettingsModule],
          inject: [Settings],
          useFactory: (one) => one.createRetryOptions(),
        }),
    ],
    ['useClass', () => RetryModule.forRootAsync({ useClass: Settings })],
    ['useExisting', () => RetryModule.forRootAsync({ imports: [SettingsModule], useExisting: Settings })],
  ])('from %s merge under the policy and the call site, in any module', async (_form, createRoot) => {
    @Injectable()
    class Mailer {
      readonly policy;
      constructor(retry: RetryService) {
        this.policy = retry.policy('mail');
      }
      @Retryable({ policy: 'mail', multiplier: 3 }) async send(operation) {
        return operation();
      }
    }
    @Module({ providers: [Mailer] })
    class Feature {}
    const mailer = (await startApplication({ imports: [Feature, createRoot()] })).get(Mailer);
    expect(await getEmissionTimes((operation) => mailer.policy.execute(operation))).toEqual([0, 100, 300]);
    expect(await getEmissionTimes((operation) => mailer.send(operation))).toEqual([0, 100, 400]);
  });

  it.each([
    ['a value', (policy) => ({ useValue: policy })],
    ['a factory', (policy) => ({ useFactory: () => policy })],
    ['a derived policy', (policy) => ({ useValue: policy.with({ idempotent: true }) })],
  ])('reach a policy provided as %s, even one that has run before', async (_how, provider) => {
    const policy = new RetryPolicy({ multiplier: 1 });
    const derived = policy.with({ maxAttempts: 3 });
    await derived.execute(createFlakyOperation(0));
    await startApplication({
      imports: [RetryModule.forRoot(options)],
      providers: [{ provide: 'policy', ...provider(policy) }],
    });
    expect(await getEmissionTimes((operation) => policy.execute(operation))).toEqual([0, 100]);
    expect(await getEmissionTimes((operation) => derived.execute(operation))).toEqual([0, 100, 200]);
  });

  it('do not reach a policy outside the container', async () => {
    await startApplication({ imports: [RetryModule.forRoot(options)] });
    expect(await getEmissionTimes((operation) => new RetryPolicy({ jitter: 'none' }).execute(operation))).toEqual([
      0, 500, 1500, 3500,
    ]);
  });

  it("merge a limiter's options one by one", async () => {
    const root = RetryModule.forRoot({ defaults: { concurrency: { queue: 0 } }, policies: { db: { concurrency: 1 } } });
    const policy = (await startApplication({ imports: [root] })).get(RetryService).policy('db');
    const results = [1, 2].map(() => trackPromise(policy.execute(() => sleep(10))));
    await advanceTime(10);
    expect(results).toMatchObject([{ state: 'resolved' }, { error: { reason: 'queue-full' } }]);
  });

  it('give a name one state, and each inline method its own', async () => {
    const limited = { maxAttempts: 1, circuitBreaker: { minCalls: 1 } };
    class Service {
      @Retryable('db') async read(operation) {
        return operation();
      }
      @Retryable({ policy: 'db', idempotent: true }) async write(operation) {
        return operation();
      }
      @Retryable() async first(operation) {
        return operation();
      }
      @Retryable() async second(operation) {
        return operation();
      }
    }
    const app = await startApplication({
      imports: [RetryModule.forRoot({ defaults: limited, policies: { db: {} } })],
      providers: [{ provide: Service, useClass: Service, scope: Scope.TRANSIENT }],
    });
    const [one, another] = [await app.resolve(Service), await app.resolve(Service)];
    await Promise.allSettled([one.read(createFailingOperation()), one.first(createFailingOperation())]);
    const results = await Promise.allSettled(
      ['write', 'first', 'second'].map((method) => another[method](createFlakyOperation(0))),
    );
    expect(results.map(({ status }) => status)).toEqual(['rejected', 'rejected', 'fulfilled']);
  });
});

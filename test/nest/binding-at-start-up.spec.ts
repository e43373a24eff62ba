import { describe, expect, it } from '@jest/globals';
import { Injectable, Module } from '@nestjs/common';
import { Retryable, RetryModule, RetryService } from '../../lib/index.js';
import { compileModule, startApplication } from '../support/applications.js';
import { sleep } from '../support/time.js';
import {
  getAttemptCount,
  getAttemptCounts,
  rejectWithError,
  EXPECTED_ATTEMPT_COUNTS,
  options,
  PaymentsPolicy,
  createRoot,
  Worker,
} from './worker.js';

const createSlowRoot = () => RetryModule.forRootAsync({ useFactory: () => sleep(5).then(() => options) });

describe.each([
  ['forRoot', createRoot],
  ['a slow forRootAsync', createSlowRoot],
])('during start-up, with %s', (_name, module) => {
  const slowPolicy = { provide: PaymentsPolicy, useFactory: () => sleep(8).then(() => new PaymentsPolicy()) };

  it.each([PaymentsPolicy, slowPolicy])('a factory can await a decorated method (%#)', async (policy) => {
    const result = { provide: 'result', useFactory: getAttemptCounts, inject: [Worker] };
    const app = await compileModule({ imports: [module()], providers: [result, Worker, policy] });
    expect(app.get('result')).toEqual(EXPECTED_ATTEMPT_COUNTS);
  });

  it('a constructor can call its own methods', async () => {
    @Injectable()
    class Eager extends Worker {
      readonly result = getAttemptCounts(this);
    }
    const app = await compileModule({ imports: [module()], providers: [Eager, PaymentsPolicy] });
    expect(await app.get(Eager).result).toEqual(EXPECTED_ATTEMPT_COUNTS);
  });

  it('a factory can call an instance that it has just created', async () => {
    const result = { provide: 'result', useFactory: () => getAttemptCount(new Worker().named()) };
    expect((await compileModule({ imports: [module()], providers: [result] })).get('result')).toBe(3);
  });

  it("a provider's init hook can call another", async () => {
    @Injectable()
    class Starter {
      result;
      constructor(readonly worker: Worker) {}
      async onModuleInit() {
        this.result = await getAttemptCounts(this.worker);
      }
    }
    const app = await startApplication({ imports: [module()], providers: [Starter, Worker, PaymentsPolicy] });
    expect(app.get(Starter).result).toEqual(EXPECTED_ATTEMPT_COUNTS);
  });

  it('a factory can execute a policy and a name from RetryService', async () => {
    const useFactory = (policy, retry) =>
      Promise.all(
        [policy.execute(rejectWithError), retry.policy('mail').execute(rejectWithError)].map(getAttemptCount),
      );
    const result = { provide: 'result', useFactory, inject: [PaymentsPolicy, RetryService] };
    expect((await compileModule({ imports: [module()], providers: [result, PaymentsPolicy] })).get('result')).toEqual([
      5, 3,
    ]);
  });

  it('factories that await misspelt names fail instead of waiting for each other', async () => {
    const waiting = [1, 2].flatMap((id) => {
      class Typo {
        @Retryable('mial') async send() {}
      }
      return [Typo, { provide: `result ${id}`, useFactory: (typo) => typo.send(), inject: [Typo] }];
    });
    await expect(compileModule({ imports: [module()], providers: waiting })).rejects.toThrow(/Typo\.send.*"mial"/);
  });
});

describe('a forRootAsync factory that calls a decorated service', () => {
  function createRootThatCalls(call) {
    @Injectable()
    class Loader {
      calls = 0;
      @Retryable({ initialDelay: 0 }) async load() {
        if (++this.calls === 1) throw new Error('boom');
        return options;
      }
      @Retryable({ initialDelay: 0 }) async fail() {
        return rejectWithError();
      }
      @Retryable('mail') async circular() {}
    }
    @Module({ providers: [Loader], exports: [Loader] })
    class LoaderModule {}
    return {
      Loader,
      module: RetryModule.forRootAsync({ imports: [LoaderModule], inject: [Loader], useFactory: call }),
    };
  }

  it('is retried on the built-in defaults, and on the module’s once they are available', async () => {
    const { Loader, module } = createRootThatCalls(async (loader) => {
      expect(await getAttemptCount(loader.fail())).toBe(4);
      return loader.load();
    });
    const app = await startApplication({ imports: [module] });
    expect(await getAttemptCount(app.get(Loader).fail())).toBe(2);
  });

  it('fails with an error if it uses a policy that the factory defines', async () => {
    const { module } = createRootThatCalls((loader) => loader.circular());
    await expect(compileModule({ imports: [module] })).rejects.toThrow(/Loader\.circular.*can only use inline options/);
  });
});

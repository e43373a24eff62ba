import { describe, expect, it } from '@jest/globals';
import { Injectable, Module } from '@nestjs/common';
import { LazyModuleLoader } from '@nestjs/core';
import { setImmediate } from 'node:timers/promises';
import {
  getRetryPolicyToken,
  InjectRetryPolicy,
  Retryable,
  RetryControl,
  RetryModule,
  RetryPolicy,
  RetryService,
} from '../../lib/index.js';
import { compileModule, startApplication } from '../support/applications.js';
import { getAttemptCount, rejectWithError } from './worker.js';

const defaults = { initialDelay: 0, maxAttempts: 2 };
const createRoot = (policies = {}) => RetryModule.forRoot({ defaults, policies });
const delayOptions = (options) => ({ useFactory: () => setImmediate(options) });

function createModule(metadata) {
  @Module(metadata)
  class Feature {}
  return Feature;
}

function createClient(name) {
  @Injectable()
  class Client {
    @InjectRetryPolicy(name) readonly property!: RetryPolicy;
    constructor(@InjectRetryPolicy(name) readonly policy: RetryPolicy) {}
    @Retryable(name) async decorated() {
      return rejectWithError();
    }
    getAttemptCounts() {
      const calls = [this.policy.execute(rejectWithError), this.property.execute(rejectWithError), this.decorated()];
      return Promise.all(calls.map(getAttemptCount));
    }
  }
  return Client;
}

describe('RetryModule.forFeature', () => {
  const options = { policies: { search: { maxAttempts: 3 }, inherited: {} } };
  class OptionsFactory {
    createRetryFeatureOptions() {
      return setImmediate(options);
    }
  }
  const FEATURES: [string, () => any][] = [
    ['forFeature', () => RetryModule.forFeature(options)],
    ['useFactory', () => RetryModule.forFeatureAsync(delayOptions(options))],
    ['useClass', () => RetryModule.forFeatureAsync({ useClass: OptionsFactory })],
  ];

  describe.each(FEATURES)('with %s', (_form, createFeature) => {
    const Client = createClient('search');
    const createSearchModule = () => createModule({ imports: [createFeature()], providers: [Client] });

    it("registers policies that start from the root's defaults", async () => {
      const app = await startApplication({ imports: [createSearchModule(), createRoot()] });
      expect(await app.get(Client).getAttemptCounts()).toEqual([3, 3, 3]);
      expect(await getAttemptCount(app.get(RetryService).policy('inherited').execute(rejectWithError))).toBe(2);
    });

    it('lets a factory use the policy during start-up', async () => {
      const provider = { provide: 'counts', inject: [Client], useFactory: (client) => client.getAttemptCounts() };
      const imports = [createFeature(), RetryModule.forRootAsync(delayOptions({ defaults }))];
      expect((await startApplication({ imports, providers: [Client, provider] })).get('counts')).toEqual([3, 3, 3]);
    });

    it('works in a lazy module', async () => {
      const app = await startApplication({ imports: [createRoot()] });
      const lazy = await app.get(LazyModuleLoader).load(createSearchModule);
      expect(await lazy.get(Client).getAttemptCounts()).toEqual([3, 3, 3]);
    });

    it('registers once if a start-up module and a lazy module import the same module', async () => {
      const Search = createSearchModule();
      const app = await startApplication({ imports: [Search, createRoot()] });
      await app.get(LazyModuleLoader).load(() => createModule({ imports: [Search] }));
      expect(await getAttemptCount(app.get(RetryService).policy('search').execute(rejectWithError))).toBe(3);
    });
  });

  it('works without forRoot, for a test of one module', async () => {
    const Client = createClient('search');
    const imports = [RetryModule.forFeature({ policies: { search: { maxAttempts: 3, initialDelay: 0 } } })];
    const app = await compileModule({ imports, providers: [Client] });
    expect(await app.get(Client).getAttemptCounts()).toEqual([3, 3, 3]);
  });

  it('keeps the policies of two calls apart', async () => {
    const features = ['a', 'b'].map((name) => RetryModule.forFeature({ policies: { [name]: {} } }));
    const app = await startApplication({ imports: [createRoot(), ...features] });
    const names = app
      .get(RetryService)
      .stats()
      .map(({ policy }) => policy);
    expect(names.sort()).toEqual(['a', 'b']);
  });

  it('stops start-up for a name that is registered twice', async () => {
    const imports = [createRoot({ search: {} }), RetryModule.forFeature(options)];
    await expect(startApplication({ imports })).rejects.toThrow('Two retry policies are named "search"');
  });

  it('rejects the options of the root module', () => {
    expect(() => RetryModule.forFeature({ defaults } as any)).toThrow("forFeature(): unknown option 'defaults'");
  });
});

describe('@InjectRetryPolicy', () => {
  const policies = { mail: { maxAttempts: 3 } };
  class MailPolicy extends RetryPolicy {
    constructor() {
      super({ name: 'mail', maxAttempts: 3 });
    }
  }

  it.each([
    ['forRoot', () => ({ imports: [createRoot(policies)], providers: [] })],
    [
      'forRootAsync',
      () => ({ imports: [RetryModule.forRootAsync(delayOptions({ defaults, policies }))], providers: [] }),
    ],
    ['a provider', () => ({ imports: [createRoot()], providers: [MailPolicy] })],
  ])('injects a policy of %s, with the state that the name has', async (_source, createMetadata) => {
    const { imports, providers } = createMetadata();
    const Client = createClient(' mail ');
    const app = await startApplication({ imports: [...imports, createModule({ providers: [Client] })], providers });
    expect(await app.get(Client).getAttemptCounts()).toEqual([3, 3, 3]);
    expect(app.get(RetryService).stats()).toMatchObject([{ policy: 'mail', failuresInARow: 9 }]);
  });

  it('provides the token of a registered name that no class injects', async () => {
    const app = await startApplication({ imports: [createRoot({ uninjected: {} })] });
    expect(await getAttemptCount(app.get(getRetryPolicyToken('uninjected')).execute(rejectWithError))).toBe(2);
  });

  it('stops start-up for an unknown name, but only in the application that injects it', async () => {
    const providers = [createClient('mial')];
    await startApplication({ imports: [createRoot(policies)] });
    const inject = [getRetryPolicyToken('mial')];
    for (const provider of [providers[0], { provide: 'x', inject, useFactory: () => 1 }]) {
      const application = startApplication({ imports: [createRoot(policies)], providers: [provider] });
      await expect(application).rejects.toThrow(/uses the retry policy "mial".* one of: "mail"/);
    }
  });

  it('serves a lazy module whose classes are declared after start-up, and fails its load for an unknown name', async () => {
    const root = RetryModule.forRootAsync(delayOptions({ defaults, policies: { late: { maxAttempts: 3 } } }));
    const loader = (await startApplication({ imports: [root] })).get(LazyModuleLoader);
    const Client = createClient('late');
    const lazy = await loader.load(() => createModule({ providers: [Client] }));
    expect(await lazy.get(Client).getAttemptCounts()).toEqual([3, 3, 3]);
    await expect(loader.load(() => createModule({ providers: [createClient('ltae')] }))).rejects.toThrow('"ltae"');
  });

  it.each([
    ['useValue', (override) => override.useValue(new RetryPolicy({ maxAttempts: 4 }))],
    [
      'useFactory',
      (override) => override.useFactory({ factory: () => new RetryPolicy({ name: 'mail', maxAttempts: 4 }) }),
    ],
  ])('is replaced for every user of the name by overrideProvider with %s', async (_form, replace) => {
    const Client = createClient('mail');
    const app = await startApplication({ imports: [createRoot(policies)], providers: [Client] }, (builder) =>
      replace(builder.overrideProvider(getRetryPolicyToken('mail'))),
    );
    expect(await app.get(Client).getAttemptCounts()).toEqual([4, 4, 4]);
    app.get(RetryControl).apply({ policy: 'mail', pause: '1m' });
    expect(app.get(RetryService).stats()).toMatchObject([{ policy: 'mail', paused: true }]);
  });

  it('can be replaced by a mock', async () => {
    const Client = createClient('mail');
    const mock = { execute: () => 'mocked' };
    const app = await startApplication({ imports: [createRoot(policies)], providers: [Client] }, (builder) =>
      builder.overrideProvider(getRetryPolicyToken('mail')).useValue(mock),
    );
    expect(app.get(Client).policy).toBe(mock);
  });

  it('fails instead of blocking start-up if the forRootAsync factory uses the policy that it defines', async () => {
    const root = RetryModule.forRootAsync({
      inject: [getRetryPolicyToken('mail')],
      useFactory: (policy) => policy.execute(() => ({ policies })),
    });
    await expect(startApplication({ imports: [root] })).rejects.toThrow('can only use inline options');
  });

  it.each([undefined, '', 5n])('rejects the name %p', (name: any) => {
    expect(() => InjectRetryPolicy(name)).toThrow('@InjectRetryPolicy(): name is');
  });
});

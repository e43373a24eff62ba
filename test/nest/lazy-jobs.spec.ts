import { describe, expect, it, jest } from '@jest/globals';
import { Injectable, Module, Scope } from '@nestjs/common';
import { LazyModuleLoader, REQUEST } from '@nestjs/core';
import { AsyncLocalStorage } from 'node:async_hooks';
import { Periodic, RetryModule, RetryPolicy } from '../../lib/index.js';
import { compileModule, startApplication } from '../support/applications.js';
import { createFlakyOperation } from '../support/failures.js';
import { useEvents, captureWarnings } from '../support/logs.js';
import { advanceTime, sleep, trackPromise, useFakeTimers, useSeededJitter } from '../support/time.js';

useFakeTimers();
useSeededJitter();
const events = useEvents();

function createJobClass(work, options = {}) {
  @Injectable()
  class Sync {
    // Reads a field, which the placeholder that Nest creates before the instance lacks.
    readonly work = work;
    @Periodic('1s', { spread: 'phase', ...options }) run() {
      return this.work();
    }
  }
  return Sync;
}

function createModule(providers, imports: any[] = []) {
  @Module({ providers, imports })
  class Lazy {}
  return () => Lazy;
}

const application = (providers: any[] = [], imports: any[] = []) =>
  compileModule({ imports: [...imports, RetryModule.forRoot()], providers });
const startedLoader = async () => (await (await application()).init()).get(LazyModuleLoader) as LazyModuleLoader;

async function runsInThreePeriods(work) {
  work.callTimes.length = 0;
  await advanceTime(3000);
  expect(events('fault')).toEqual([]);
  return work.callTimes.length;
}

/** Each way to load a module, given as a function of the loader. */
const LOAD_TIMES: [string, (load) => Promise<unknown>][] = [
  ['after start-up', async (load) => load(await startedLoader())],
  [
    'by a factory',
    async (load) => (await application([{ provide: 'x', inject: [LazyModuleLoader], useFactory: load }])).init(),
  ],
  ...['onModuleInit', 'onApplicationBootstrap'].map((hook): [string, any] => [
    `in ${hook}`,
    async (load) => {
      const useFactory = (loader) => ({ [hook]: () => load(loader) });
      return (await application([{ provide: 'x', inject: [LazyModuleLoader], useFactory }])).init();
    },
  ]),
];

describe.each(LOAD_TIMES)('a module that is loaded %s', (_when, startAnd) => {
  it.each([
    ['a class', (Sync) => ({ useClass: Sync })],
    ['a value', (Sync) => ({ useValue: new Sync() })],
    ['a factory', (Sync) => ({ useFactory: async () => new Sync() })],
  ])('runs the job of %s', async (_what, provider) => {
    const work = createFlakyOperation(0);
    const lazy = createModule([{ provide: 'sync', ...provider(createJobClass(work)) }]);
    await startAnd((loader) => loader.load(lazy));
    expect(await runsInThreePeriods(work)).toBe(3);
  });

  const Sync = createJobClass(createFlakyOperation(0));
  it.each([
    ['request scope', [{ provide: Sync, useClass: Sync, scope: Scope.REQUEST }], /Sync\.run cannot run/],
    ['a scoped factory', [{ provide: Sync, inject: [REQUEST], useFactory: () => new Sync() }], /Sync\.run cannot run/],
    ['transient scope', [{ provide: Sync, useClass: Sync, scope: Scope.TRANSIENT }], /Sync\.run cannot run/],
    [
      'two jobs of one name',
      [Sync, createJobClass(createFlakyOperation(0))],
      /Two periodic jobs are named "Sync\.run"/,
    ],
    [
      'a misspelt policy',
      [createJobClass(createFlakyOperation(0), { policy: 'apu' })],
      /Sync\.run uses the retry policy "apu"/,
    ],
  ])('fails by name for %s', async (_what, providers, message) => {
    await expect(startAnd((loader) => loader.load(createModule(providers)))).rejects.toThrow(message);
  });
});

it('runs the job of a module that a constructor began to load, and that is ready only after start-up', async () => {
  const work = createFlakyOperation(0);
  @Injectable()
  class Slow extends createJobClass(work) {
    constructor(readonly policy: RetryPolicy) {
      super();
    }
  }
  const lazy = createModule([
    Slow,
    { provide: RetryPolicy, useFactory: () => sleep(5000).then(() => new RetryPolicy()) },
  ]);
  @Injectable()
  class Eager {
    constructor(loader: LazyModuleLoader) {
      void loader.load(lazy);
    }
  }
  @Module({ providers: [Eager] })
  class First {}
  await (await application([], [First])).init();
  await advanceTime(5000);
  expect(await runsInThreePeriods(work)).toBe(3);
});

it('finds a policy that comes with the job', async () => {
  @Injectable()
  class Quick extends RetryPolicy {
    constructor() {
      super({ initialDelay: 0 });
    }
  }
  await (await startedLoader()).load(createModule([createJobClass(createFlakyOperation(1), { policy: Quick }), Quick]));
  await advanceTime(1000);
  expect(events('retry')).toMatchObject([{ policy: 'Quick' }]);
});

it('runs a job once, however often its module is loaded or imported', async () => {
  const work = createFlakyOperation(0);
  const shared = createModule([createJobClass(work)]);
  const loader = await startedLoader();
  for (const lazy of [shared, shared, createModule([], [shared()])]) await loader.load(lazy);
  expect(await runsInThreePeriods(work)).toBe(3);
});

it('keeps the job and the policy of a start-up module that a lazy one imports too', async () => {
  @Injectable()
  class Quick extends RetryPolicy {}
  const work = createFlakyOperation(0);
  const shared = createModule([createJobClass(work, { name: 'shared' }), Quick])();
  const app = await (await application([], [shared])).init();
  await app.get(LazyModuleLoader).load(createModule([createJobClass(work, { policy: 'Quick' })], [shared]));
  expect(await runsInThreePeriods(work)).toBe(6);
});

it('starts no job of a module that fails to load, and continues to load others', async () => {
  const [lost, work] = [createFlakyOperation(0), createFlakyOperation(0)];
  const loader = await startedLoader();
  const failures = [
    createJobClass(lost, { name: 'typo', policy: 'apu' }),
    { provide: 'x', useFactory: () => sleep(10).then(() => Promise.reject(new Error('boom'))) },
  ];
  for (const provider of failures) {
    const loading = trackPromise(loader.load(createModule([createJobClass(lost), provider])));
    await advanceTime(10);
    expect(loading.state).toBe('rejected');
  }
  await loader.load(createModule([createJobClass(work)]));
  expect(await runsInThreePeriods(work)).toBe(3);
  expect(lost.callTimes).toEqual([]);
});

it('starts no job once the application has closed', async () => {
  const app = await (await application()).init();
  const loader = app.get(LazyModuleLoader);
  await app.close();
  await loader.load(createModule([createJobClass(createFlakyOperation(0))]));
  expect(jest.getTimerCount()).toBe(0);
});

it('keeps a job out of the context of the request that loaded it', async () => {
  jest.useRealTimers();
  const storage = new AsyncLocalStorage();
  const loader = await startedLoader();
  const seen = new Promise((resolve) => {
    class Sync {
      @Periodic(1) run() {
        resolve(storage.getStore());
      }
    }
    void storage.run('request', () => loader.load(createModule([Sync])));
  });
  expect(await seen).toBeUndefined();
});

it('warns when RetryModule itself is loaded lazily, since Nest then runs none of its hooks', async () => {
  const loader = (await startApplication({})).get(LazyModuleLoader);
  const warnings = await captureWarnings(() =>
    loader.load(createModule([createJobClass(createFlakyOperation(0))], [RetryModule.forRoot()])),
  );
  expect(warnings).toEqual([expect.stringMatching(/^The periodic jobs of Sync .*root module/)]);
});

it('does not warn when a module that the root imports has it', async () => {
  const imports = [createModule([], [RetryModule.forRoot()])()];
  expect(
    await captureWarnings(() => startApplication({ imports, providers: [createJobClass(createFlakyOperation(0))] })),
  ).toEqual([]);
});

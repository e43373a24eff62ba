import { describe, expect, it, jest } from '@jest/globals';
import { Inject, Injectable, Module, Scope } from '@nestjs/common';
import { ContextIdFactory, LazyModuleLoader, REQUEST } from '@nestjs/core';
import { lastValueFrom } from 'rxjs';
import { Retryable, RetryConfigError, RetryModule, RetryPolicy } from '../../lib/index.js';
import { compileModule, startApplication } from '../support/applications.js';
import { sleep } from '../support/time.js';
import {
  getAttemptCount,
  getAttemptCounts,
  rejectWithError,
  EXPECTED_ATTEMPT_COUNTS,
  PaymentsPolicy,
  createRoot,
  Worker,
} from './worker.js';

@Injectable()
class WorkerSubclass extends Worker {}

@Injectable()
class NeedsRequest extends Worker {
  constructor(@Inject(REQUEST) readonly request) {
    super();
  }
}

@Injectable()
class Frozen extends Worker {
  constructor() {
    super();
    Object.freeze(this);
  }
}

const providers: [string, () => object][] = [
  ['a singleton', () => ({ useClass: Worker })],
  ['a subclass', () => ({ useClass: WorkerSubclass })],
  ['a frozen instance', () => ({ useClass: Frozen })],
  ['a request-scoped provider', () => ({ useClass: Worker, scope: Scope.REQUEST })],
  ['a provider that inherits request scope', () => ({ useClass: NeedsRequest })],
  ['a transient provider', () => ({ useClass: Worker, scope: Scope.TRANSIENT })],
  ['a value', () => ({ useValue: new Worker() })],
  ['a factory', () => ({ useFactory: () => new Worker() })],
  ['an async factory', () => ({ useFactory: () => sleep(1).then(() => new Worker()) })],
  ['a request-scoped factory', () => ({ useFactory: () => new Worker(), inject: [REQUEST] })],
  ['a transient factory', () => ({ useFactory: () => new Worker(), scope: Scope.TRANSIENT })],
];

describe.each([
  ['after init()', startApplication],
  ['after a bare compile()', compileModule],
])('%s', (_when, create) => {
  it.each(providers)('%s finds every kind of policy', async (_name, provider) => {
    const app = await create({
      imports: [createRoot()],
      providers: [PaymentsPolicy, { provide: 'worker', ...provider() }],
    });
    const context = ContextIdFactory.create();
    app.registerRequestByContextId({}, context);
    expect(await getAttemptCounts(await app.resolve('worker', context))).toEqual(EXPECTED_ATTEMPT_COUNTS);
  });

  it.each([providers[0]!, providers[6]!, providers[7]!])('%s in a lazy module does too', async (_name, provider) => {
    @Module({ providers: [PaymentsPolicy, { provide: 'worker', ...provider() } as any] })
    class Lazy {}
    const app = await create({ imports: [createRoot()] });
    const lazy = await app.get(LazyModuleLoader).load(() => Lazy);
    expect(await getAttemptCounts(lazy.get('worker'))).toEqual(EXPECTED_ATTEMPT_COUNTS);
  });
});

describe('applications', () => {
  it('keep their own policies when two run in one process', async () => {
    const apps = await Promise.all(
      [2, 7].map((maxAttempts) =>
        startApplication({
          imports: [RetryModule.forRoot({ defaults: { initialDelay: 0, maxAttempts }, policies: { mail: {} } })],
          providers: [PaymentsPolicy, Worker, { provide: 'made', useFactory: () => new Worker() }],
        }),
      ),
    );
    for (const token of [Worker, 'made', Worker]) {
      const workers = apps.map((app) => app.get(token));
      expect(await Promise.all(workers.map((worker) => getAttemptCount(worker.inline())))).toEqual([2, 7]);
      expect(await Promise.all(workers.map((worker) => getAttemptCount(worker.named())))).toEqual([2, 7]);
    }
  });

  it('use an overridden policy provider', async () => {
    const app = await startApplication({ imports: [createRoot()], providers: [Worker, PaymentsPolicy] }, (builder) =>
      builder.overrideProvider(PaymentsPolicy).useValue(new RetryPolicy({ name: 'payments', maxAttempts: 1 })),
    );
    expect(await getAttemptCounts(app.get(Worker))).toEqual([2, 3, 1, 1, 6]);
  });

  it('work with useMocker, and leave instances equal to plain ones', async () => {
    const app = await compileModule({ imports: [createRoot()], providers: [Worker, PaymentsPolicy] }, (builder) =>
      builder.useMocker(() => jest.fn()),
    );
    expect(await getAttemptCounts(app.get(Worker))).toEqual(EXPECTED_ATTEMPT_COUNTS);
    expect(app.get(Worker)).toStrictEqual(new Worker());
  });

  it('find a policy provider without RetryModule', async () => {
    const policy = { provide: PaymentsPolicy, useValue: new RetryPolicy({ initialDelay: 0, maxAttempts: 3 }) };
    const app = await compileModule({ providers: [Worker, policy] });
    expect(await getAttemptCount(app.get(Worker).byClass())).toBe(3);
    expect((await getAttemptCount(app.get(Worker).named())).message).toMatch(/Worker\.named.*RetryModule\.forRoot/);
  });

  it('start with a proxy provider that throws on property access', async () => {
    const refuse = () => {
      throw new Error('outside a request');
    };
    const proxy = { provide: 'proxy', useValue: new Proxy({}, { getOwnPropertyDescriptor: refuse }) };
    const app = await startApplication({ imports: [createRoot()], providers: [proxy, Worker, PaymentsPolicy] });
    expect(await getAttemptCounts(app.get(Worker))).toEqual(EXPECTED_ATTEMPT_COUNTS);
  });
});

describe('an instance made with new', () => {
  it('is retried on inline options', async () => {
    class Plain {
      @Retryable({ initialDelay: 0, maxAttempts: 3 }) async fail() {
        return rejectWithError();
      }
      @Retryable({ initialDelay: 0, maxAttempts: 2 }) static async alsoStatic() {
        return rejectWithError();
      }
    }
    const { fail } = new Plain();
    expect(await Promise.all([new Plain().fail(), fail(), Plain.alsoStatic()].map(getAttemptCount))).toEqual([3, 3, 2]);
  });

  it('fails with an error that explains how to use a named policy, even while an application has it', async () => {
    await startApplication({ imports: [createRoot()], providers: [Worker, PaymentsPolicy] });
    const worker = new Worker();
    for (const call of [worker.named(), worker.byClass(), lastValueFrom(worker.stream())]) {
      const error = await getAttemptCount(call);
      expect(error).toBeInstanceOf(RetryConfigError);
      expect(error.message).toMatch(/^Worker\.\w+ .*RetryModule\.forRoot.*configureRetryForTests/);
    }
  });
});

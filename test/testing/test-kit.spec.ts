import { setTimeout as realSleep } from 'node:timers/promises';
import { afterEach, beforeEach, describe, expect, it, jest } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { defer, lastValueFrom } from 'rxjs';
import { defaultServices } from '../../lib/core/runtime/runtime-services.js';
import { RESOLVER } from '../../lib/core/policy/retry-policy.js';
import {
  backoffRetry,
  CallRejectedError,
  markFailure,
  Periodic,
  Retryable,
  RetryControl,
  RetryModule,
  RetryPolicy,
  RetryPresets,
  RetryService,
} from '../../lib/index.js';
import { configureRetryForTests } from '../../lib/testing/index.js';
import { compileModule, startApplication } from '../support/applications.js';
import { advanceTime, trackPromise } from '../support/time.js';
import { forceGarbageCollection } from '../support/collect-garbage.js';

const ORIGINAL_CLOCK = defaultServices.clock;

let kit;
beforeEach(() => {
  kit = configureRetryForTests();
});
afterEach(() => {
  kit.restore();
  jest.useRealTimers();
});

const boom = new Error('boom');
const fail = () => Promise.reject(boom);
const failing = (times, error = boom) => jest.fn(async () => (times-- > 0 ? Promise.reject(error) : 'ok'));
const hourly = { initialDelay: '1h', maxDelay: '1d', jitter: 'none' } as const;
const HOUR = 3_600_000;

describe.each(['real', 'fake'])('retry delays under %s timers', (timers) => {
  beforeEach(() => {
    if (timers === 'fake') jest.useFakeTimers();
  });

  it('are skipped, and recorded at their full length', async () => {
    await expect(new RetryPolicy(hourly).execute(fail)).rejects.toBe(boom);
    expect(kit.waits()).toEqual([HOUR, 2 * HOUR, 4 * HOUR]);
    expect(kit.retries()).toMatchObject([1, 2, 3].map((attempt) => ({ attempt, error: boom })));
    expect(kit.giveUps()).toMatchObject([{ reason: 'max-attempts', attempts: 4 }]);
  });

  it('are skipped in the operator', async () => {
    await expect(lastValueFrom(defer(failing(2)).pipe(backoffRetry(hourly)))).resolves.toBe('ok');
    expect(kit.waits()).toEqual([HOUR, 2 * HOUR]);
  });

  it('are skipped for a shared Retry-After delay', async () => {
    const policy = new RetryPolicy({ shareRetryAfter: true, jitter: 'none' });
    const busy = markFailure(new Error('busy'), 'throttled', { retryAfter: 50_000 });
    await expect(policy.execute(failing(1, busy))).resolves.toBe('ok');
    await expect(policy.execute(failing(0))).resolves.toBe('ok');
    expect(kit.waits()).toEqual([50_000]);
  });

  it('do not queue a batch for the budget', async () => {
    const policy = new RetryPolicy();
    const results = await Promise.all(Array.from({ length: 1500 }, () => policy.execute(failing(2))));
    expect(new Set(results)).toEqual(new Set(['ok']));
  });

  it('use up the total timeout', async () => {
    await expect(new RetryPolicy(RetryPresets.startup).execute(fail)).rejects.toBe(boom);
    expect(kit.giveUps()).toMatchObject([{ reason: 'total-timeout' }]);
    expect(kit.waits().reduce((sum, wait) => sum + wait)).toBeLessThan(90_000);
  });

  it.each([1, 50])('let the event loop turn during %i endless retries', async (calls) => {
    let isUp = false;
    void realSleep(5).then(() => (isUp = true));
    // The limit turns starvation into a failure instead of a hang.
    const policy = new RetryPolicy({ maxAttempts: 200_000 });
    const call = () => policy.execute(() => (isUp ? 'ok' : fail()));
    await expect(Promise.all(Array.from({ length: calls }, call))).resolves.toHaveLength(calls);
  });
});

it('keeps the delays with skipWaits: false', async () => {
  jest.useFakeTimers();
  configureRetryForTests({ skipWaits: false });
  const call = trackPromise(new RetryPolicy(hourly).execute(failing(1)));
  await advanceTime(HOUR - 1);
  expect(call.state).toBe('pending');
  await advanceTime(1);
  expect(call.value).toBe('ok');
});

describe('a service made with new', () => {
  class PaymentsPolicy extends RetryPolicy {}
  class Mailer {
    constructor(readonly client) {}

    @Retryable('mail')
    async send() {
      return this.client();
    }

    @Retryable(PaymentsPolicy)
    async charge() {
      return this.client();
    }

    @Retryable({ circuitBreaker: { minCalls: 2, openFor: '1h' } })
    async limited() {
      return this.client();
    }
  }

  it('retries under named and class policies, and the readers filter by policy', async () => {
    await expect(new Mailer(failing(1)).send()).resolves.toBe('ok');
    await expect(new Mailer(failing(2)).charge()).resolves.toBe('ok');
    expect([kit.waits('mail').length, kit.waits('PaymentsPolicy').length, kit.waits().length]).toEqual([1, 2, 3]);
  });

  it('gets a working RetryService', async () => {
    const service = kit.createRetryService();
    expect(service).toBeInstanceOf(RetryService);
    await expect(service.policy('db').execute(failing(3))).resolves.toBe('ok');
    expect(kit.retries('db')).toHaveLength(3);
  });

  it('does not inherit the open breaker of an earlier test', async () => {
    await expect(new Mailer(fail).limited()).rejects.toBe(boom);
    await expect(new Mailer(failing(0)).limited()).rejects.toBeInstanceOf(CallRejectedError);
    kit.reset();
    expect(kit.events()).toEqual([]);
    await expect(new Mailer(failing(0)).limited()).resolves.toBe('ok');
  });

  it('fails again after restore', async () => {
    kit.restore();
    await expect(new Mailer(failing(0)).send()).rejects.toThrow(/configureRetryForTests/);
  });
});

describe('an application', () => {
  @Injectable()
  class Jobs {
    work = failing(1);

    @Periodic('1m', { policy: 'sync' })
    async sync() {
      await this.work();
    }

    @Periodic('1m', { name: 'report' })
    async report() {
      await this.work();
    }
  }
  const metadata = () => ({ imports: [RetryModule.forRoot()], providers: [Jobs] });

  it('starts no job by itself', async () => {
    jest.useFakeTimers({ doNotFake: ['nextTick', 'setImmediate'] });
    const app = await startApplication(metadata());
    await advanceTime(HOUR);
    expect(app.get(Jobs).work).not.toHaveBeenCalled();
  });

  it.each([
    ['init()', startApplication],
    ['a bare compile()', compileModule],
  ])('runs a job once, with its retries, after %s', async (_, create) => {
    const [app, other] = [await create(metadata()), await create(metadata())];
    await kit.runJob(app, 'Jobs.sync');
    expect(app.get(Jobs).work).toHaveBeenCalledTimes(2);
    expect(other.get(Jobs).work).not.toHaveBeenCalled();
    await app.init();
  });

  it("passes on a job's failure", async () => {
    await expect(kit.runJob(await startApplication(metadata()), 'report')).rejects.toBe(boom);
  });

  it('names the fix when it cannot run a job', async () => {
    await expect(kit.runJob(await startApplication(metadata()), 'sync')).rejects.toThrow(
      'Use one of: "Jobs.sync", "report".',
    );
    await expect(kit.runJob(await compileModule({ providers: [Jobs] }), 'report')).rejects.toThrow(
      'RetryModule.forRoot()',
    );
    await expect(kit.runJob('report')).rejects.toThrow('runJob(app,');
  });

  it('loses its directives at reset', async () => {
    const app = await startApplication(metadata());
    app.get(RetryControl).apply({ pause: '1h', ttl: '1h' });
    kit.reset();
    await expect(app.get(RetryService).policy('sync').execute(failing(0))).resolves.toBe('ok');
  });
});

describe('the kit', () => {
  const getDelaysOfOneCall = async () => {
    kit.reset();
    await new RetryPolicy().execute(failing(3));
    return kit.waits();
  };

  it('repeats the jitter of a seed, and no other', async () => {
    const first = await getDelaysOfOneCall();
    expect(await getDelaysOfOneCall()).toEqual(first);
    configureRetryForTests({ seed: 2 });
    expect((await getDelaysOfOneCall())[0]).not.toBe(first[0]);
  });

  it('is the same for a second call, which clears nothing', async () => {
    const waits = await getDelaysOfOneCall();
    expect(configureRetryForTests()).toBe(kit);
    expect(kit.waits()).toEqual(waits);
  });

  it('rejects an unknown option', () => {
    expect(() => configureRetryForTests({ random: 1 } as any)).toThrow('Use one of: seed, skipWaits, logging.');
  });

  it('is uninstalled by restore', async () => {
    kit.restore();
    const before = { ...defaultServices };
    kit = configureRetryForTests();
    kit.restore();
    kit.reset();
    expect({ ...defaultServices }).toEqual(before);
    expect(defaultServices.clock).toBe(ORIGINAL_CLOCK);
    await new RetryPolicy({ initialDelay: 0 }).execute(failing(1));
    expect(kit.events()).toEqual([]);
  });

  it('keeps the latest 10,000 events', async () => {
    await expect(new RetryPolicy({ maxAttempts: 10_005 }).execute(fail)).rejects.toBe(boom);
    expect(kit.events()).toHaveLength(10_000);
    expect(kit.retries()[0].attempt).toBe(6);
  });

  it('keeps no policy and no application alive', async () => {
    const use = (policy) => new WeakRef(policy[RESOLVER].current.state.runtime);
    const state = new WeakRef((new RetryPolicy()[RESOLVER].current as any).state);
    const runtime = use(kit.createRetryService().policy('db'));
    await realSleep(1);
    forceGarbageCollection();
    expect([state.deref(), runtime.deref()]).toEqual([undefined, undefined]);
  });
});

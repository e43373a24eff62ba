import { describe, expect, it, jest } from '@jest/globals';
import * as fc from 'fast-check';
import { defer, lastValueFrom, of } from 'rxjs';
import {
  backoffRetry,
  CallRejectedError,
  Retryable,
  RetryConfigError,
  RetryModule,
  RetryPolicy,
  RetryService,
} from '../../../../lib/index.js';
import { simulate } from '../../../../lib/simulator/simulate.js';
import { configureRetryForTests } from '../../../../lib/testing/index.js';
import { startApplication } from '../../../support/applications.js';
import { ENTRY_POINTS } from '../../../support/entry-points.js';
import { createFailingOperation, createFlakyOperation } from '../../../support/failures.js';
import { useEvents } from '../../../support/logs.js';
import { advanceTime, sleep, trackPromise, useFakeTimers } from '../../../support/time.js';
import { createArray, createPolicy, getResultReason, getStats, startAndFlush } from '../support.js';
import { createRecorder, getMaxInWindow } from './support.js';

useFakeTimers();
const events = useEvents();

const startCalls = (policy, count, operation, options?) =>
  createArray(count, () => trackPromise(policy.execute(operation, options)));

async function getStartTimes(rateLimit, costs: (number | undefined)[]) {
  const policy = createPolicy({ rateLimit });
  const operation = createRecorder();
  for (const cost of costs) void policy.execute(operation, { cost });
  await jest.runAllTimersAsync();
  return operation.startTimes;
}

describe.each(ENTRY_POINTS)('through %s', (_name, call) => {
  it('spaces attempts by interval / limit, plus the margin of 3%', async () => {
    const policy = createPolicy({ rateLimit: 10 });
    const operation = createRecorder();
    createArray(4, () => call(policy, operation));
    await advanceTime(1000);
    expect(operation.startTimes).toEqual([0, 103, 206, 309]);
  });

  it('charges each retry, and uses no attempt for waiting', async () => {
    const operation = createFlakyOperation(2);
    const result = trackPromise(call(createPolicy({ rateLimit: 1, maxAttempts: 3 }), operation));
    await advanceTime(5000);
    expect(getResultReason(result)).toBe('ok');
    expect(operation.callTimes.map((time) => time - operation.callTimes[0]!)).toEqual([0, 1030, 2060]);
  });

  it('gives the permit of a cancelled call to the next one, and leaves no timer', async () => {
    const policy = createPolicy({ rateLimit: 1 });
    const operation = createRecorder();
    const controller = new AbortController();
    const results = [undefined, controller.signal, undefined].map((signal) =>
      trackPromise(call(policy, operation, signal)),
    );
    await advanceTime(500);
    controller.abort(new Error('cancelled'));
    await advanceTime(530);
    expect([operation.startTimes, results.map(getResultReason)]).toEqual([
      [0, 1030],
      ['ok', 'aborted', 'ok'],
    ]);
    expect(jest.getTimerCount()).toBe(0);
  });
});

it('never starts more than limit attempts in a window, whatever the arrivals and event loop stalls', async () => {
  const stepArbitrary = fc.record({ callCount: fc.nat(30), elapsedMs: fc.nat(300), stallMs: fc.nat(40) });
  const property = fc.asyncProperty(
    fc.integer({ min: 1, max: 60 }),
    fc.constantFrom(50, 333, 1000),
    fc.array(stepArbitrary, { minLength: 5, maxLength: 12 }),
    async (limit, interval, steps) => {
      const policy = createPolicy({ rateLimit: { limit, interval, maxWait: '1h' } });
      const getFakeTime = performance.now.bind(performance);
      let totalStallMs = 0;
      const clock = jest.spyOn(performance, 'now').mockImplementation(() => getFakeTime() + totalStallMs);
      const operation = createRecorder();
      for (const { callCount, elapsedMs, stallMs } of steps) {
        startCalls(policy, callCount, operation);
        totalStallMs += stallMs;
        jest.advanceTimersByTime(elapsedMs);
      }
      jest.runAllTimers();
      clock.mockRestore();
      expect(operation.startTimes).toHaveLength(steps.reduce((sum, { callCount }) => sum + callCount, 0));
      expect(getMaxInWindow(operation.startTimes, interval)).toBeLessThanOrEqual(limit);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 60 });
});

it('reaches 95% of a limit whose spacing is below the resolution of timers', async () => {
  const startTimes = await getStartTimes(
    5000,
    createArray(5000, () => undefined),
  );
  expect(startTimes.at(-1)).toBeLessThan(1000 / 0.95);
  expect(getMaxInWindow(startTimes, 1000)).toBeLessThanOrEqual(5000);
});

it('starts burst attempts together', async () => {
  expect(await getStartTimes({ limit: 10, burst: 3 }, [1, 1, 1, 1, 1])).toEqual([0, 0, 0, 103, 206]);
});

it('keeps one schedule for each partition', async () => {
  const policy = createPolicy({ rateLimit: 1 });
  const operation = createRecorder();
  for (const partition of ['a', 'b', 'a']) void policy.execute(operation, { partition });
  await advanceTime(2000);
  expect(operation.startTimes).toEqual([0, 0, 1030]);
});

it('starts higher priorities first', async () => {
  const policy = createPolicy({ rateLimit: 10 });
  const order: string[] = [];
  for (const priority of ['background', 'background', 'normal', 'critical'] as const) {
    void policy.with({ priority }).execute(() => order.push(priority));
  }
  await advanceTime(1000);
  expect(order).toEqual(['background', 'critical', 'normal', 'background']);
});

it('spends no permit on queued calls that an opened circuit breaker rejects', async () => {
  const policy = createPolicy({ rateLimit: 1, circuitBreaker: { minCalls: 2 } });
  const results = startCalls(policy, 20, createFailingOperation());
  await advanceTime(2100);
  expect(results.slice(2).map(getResultReason)).toEqual(createArray(18, () => 'circuit-open'));
  expect(getStats(policy).rateLimit).toMatchObject({ queued: 0, wait: 0 });
});

it.each([
  [10, [0]],
  [100, [0, 50]],
])('starts a hedge only if a limit of %d has a permit at once', async (rateLimit, expected) => {
  const policy = createPolicy({ rateLimit, idempotent: true, maxAttempts: 2, hedging: { delay: 50, maxExtraLoad: 1 } });
  const record = createRecorder();
  const result = trackPromise(policy.execute(() => (record(), sleep(500))));
  await advanceTime(1000);
  expect([getResultReason(result), record.startTimes]).toEqual(['ok', expected]);
});

it('lets the test kit skip the wait', async () => {
  jest.useRealTimers();
  const kit = configureRetryForTests();
  try {
    const policy = createPolicy({ rateLimit: { limit: 1, interval: '1h', maxWait: '1d' } });
    expect(await Promise.all(createArray(3, (index) => policy.execute(() => index)))).toEqual([0, 1, 2]);
  } finally {
    kit.restore();
  }
});

it('rejects waiting calls at shutdown, and leaves no timer', async () => {
  const policies = { api: { rateLimit: 1 } };
  const app = await startApplication({ imports: [RetryModule.forRoot({ policies, logging: false })] });
  const results = startCalls(app.get(RetryService).policy('api'), 10, createRecorder());
  const closing = app.close();
  await advanceTime(3000);
  await closing;
  expect([results[0], results[9]].map(getResultReason)).toEqual(['ok', 'shutdown']);
  expect(jest.getTimerCount()).toBe(0);
});

describe('costs', () => {
  it('delay the next attempt in proportion', async () => {
    expect(await getStartTimes(1000, [100, 500, 0, 1])).toEqual([0, 103, 618, 618]);
  });

  it('apply only to the limits that have a cost option, if any has', async () => {
    const limits = [{ limit: 10 }, { limit: 1000, cost: 200 }];
    expect(await getStartTimes(limits, [1, 500, undefined, 1])).toEqual([0, 103, 618, 824]);
  });

  it("are computed from a decorated method's arguments and instance", async () => {
    const operation = createRecorder();
    class Service {
      tokensPerCharacter = 50;
      @Retryable({
        rateLimit: {
          limit: 1000,
          cost(prompt: string) {
            return prompt.length * this.tokensPerCharacter;
          },
        },
      })
      async complete(_prompt: string) {
        operation();
      }
    }
    const service = new Service();
    for (const prompt of ['ab', 'abcd', '']) void service.complete(prompt);
    await advanceTime(1000);
    expect(operation.startTimes).toEqual([0, 103, 309]);
  });

  it('can be passed to backoffRetry', async () => {
    const policy = createPolicy({ rateLimit: 1000 });
    const operation = createRecorder();
    createArray(2, () => lastValueFrom(defer(() => of(operation())).pipe(backoffRetry(policy, { cost: 200 }))));
    await advanceTime(1000);
    expect(operation.startTimes).toEqual([0, 206]);
  });

  it.each([
    [[100], 103],
    [[900], 927],
    [[900, 200], 206],
    [[NaN], 515],
  ])('are corrected by reportCost%j after the attempt has ended', async (reports, expectedTime) => {
    const policy = createPolicy({ rateLimit: [{ limit: 100 }, { limit: 1000, cost: 500 }] });
    const operation = createRecorder();
    const attempt = await policy.execute((attempt) => attempt);
    void policy.execute(operation);
    await advanceTime(50);
    for (const cost of reports) attempt.reportCost(cost);
    await advanceTime(1000);
    expect(operation.startTimes[0]).toBeCloseTo(expectedTime, -0.5);
    expect(events('fault').map(({ source }) => source)).toEqual(reports.some(Number.isNaN) ? ['reportCost'] : []);
  });

  it.each([250, 4000])(
    'use 95%% of the limit and not more, if the estimate of 1000 tokens is always %d',
    async (cost) => {
      const policy = createPolicy({ rateLimit: { limit: 200_000, interval: '1m', cost, maxWait: '1h' } });
      const record = createRecorder();
      startCalls(policy, 600, (attempt) => (record(), sleep(5000).then(() => attempt.reportCost(1000))));
      await advanceTime(180_000);
      const calibratedStartTimes = record.startTimes.filter((time) => time >= 60_000);
      expect(calibratedStartTimes.length).toBeGreaterThanOrEqual(0.95 * 400);
      expect(getMaxInWindow(calibratedStartTimes, 60_000)).toBeLessThanOrEqual(200);
    },
  );

  it('count in full for an attempt that reports none, although other attempts report less', async () => {
    const policy = createPolicy({ rateLimit: { limit: 1000, cost: 100 } });
    startCalls(policy, 20, (attempt) => attempt.reportCost(10));
    await advanceTime(5000);
    const operation = createRecorder();
    startCalls(policy, 3, operation);
    await advanceTime(1000);
    expect(operation.startTimes).toEqual([0, 103, 206]);
  });

  it('are ignored by a policy without a rate limit', async () => {
    expect(await createPolicy({}).execute((attempt) => (attempt.reportCost(5), 'ok'), { cost: 3 })).toBe('ok');
  });

  it.each([
    [101, /cost \(101\) is above rateLimit.limit \(100\)/],
    [-1, /cost is -1/],
    [NaN, /cost is NaN/],
    ['many', /cost is of type string/],
  ])('fail the call at once, without its fallback, if the cost is %s', async (cost, message) => {
    const operation = createRecorder();
    const policy = createPolicy({ rateLimit: 100, concurrency: 1, maxAttempts: 4, fallback: () => 'fallback' });
    const { error } = await startAndFlush(policy.execute(operation, { cost }));
    expect(error).toBeInstanceOf(RetryConfigError);
    expect(error.message).toMatch(message);
    await policy.execute(operation, { cost: ' 100 ' });
    expect(operation.startTimes).toEqual([0]);
  });
});

describe('rejection', () => {
  it.each([
    ['maxWait', { rateLimit: { limit: 1, maxWait: '2.5s' } }],
    ['totalTimeout', { rateLimit: 1, totalTimeout: '2.5s' }],
  ])('is immediate if the wait would exceed %s', async (_name, options) => {
    const policy = createPolicy(options);
    const results = startCalls(policy, 4, createRecorder());
    await advanceTime(0);
    expect(results.map(getResultReason)).toEqual(['ok', 'pending', 'pending', 'rate-limit']);
    expect(results[3]!.error).toBeInstanceOf(CallRejectedError);
    expect(events('refusal')).toEqual([{ type: 'refusal', policy: 'p', reason: 'rate-limit', retryAfter: 3090 }]);
    expect(getStats(policy).rateLimit).toEqual({ queued: 2, wait: 3090, degraded: false });
  });

  it('ends the wait of a call that higher priorities hold past maxWait', async () => {
    const policy = createPolicy({ rateLimit: { limit: 1, maxWait: '2.5s' } });
    const [, displaced] = startCalls(policy, 2, createRecorder());
    startCalls(policy.with({ priority: 'critical' }), 2, createRecorder());
    await advanceTime(2500);
    expect(getResultReason(displaced)).toBe('rate-limit');
  });

  it('begins after 100,000 waiting calls, and cancelling them all empties the queue', async () => {
    const policy = createPolicy({ rateLimit: { limit: 100, maxWait: '1h' } });
    const controller = new AbortController();
    const operation = createRecorder();
    const results = startCalls(policy, 100_002, operation, { signal: controller.signal });
    await advanceTime(0);
    expect(results.slice(-2).map(getResultReason)).toEqual(['pending', 'queue-full']);
    controller.abort(new Error('cancelled'));
    expect([getStats(policy).rateLimit!.queued, jest.getTimerCount()]).toEqual([0, 0]);
  }, 60_000);
});

describe('options', () => {
  it.each([[' 10 '], [{ limit: '600', interval: '1 Minute', shared: 'false' }], [[{ limit: 10 }, 1000]]])(
    'accept %j',
    async (rateLimit) => {
      expect((await getStartTimes(rateLimit, [1, 1]))[1]).toBeCloseTo(102, -1);
    },
  );

  it.each([[false], [' False '], [[]]])('disable the limit with %j', async (rateLimit) => {
    expect(await getStartTimes(rateLimit, [1, 1])).toEqual([0, 0]);
  });

  it.each([
    [true, /rateLimit is true/],
    [0, /rateLimit is 0/],
    ['100/s', /rateLimit is '100\/s'/],
    [{ interval: '1s' }, /rateLimit.limit is undefined/],
    [[{ limit: 1 }, { limit: 1, burst: 0 }], /rateLimit\[1\].burst is 0/],
    [{ limit: 1, intervall: 5 }, /Did you mean interval/],
    [{ limit: 1, cost: 2 }, /cost \(2\) is above/],
    [{ limit: 1, cost: async () => 1 }, /not async/],
    [createArray(11, () => 1), /up to 10/],
  ])('reject %j', (rateLimit: any, message) => {
    expect(() => new RetryPolicy({ rateLimit })).toThrow(message);
  });

  it('are rejected by the simulator if a limit is shared, since it has no store', async () => {
    const policy = { rateLimit: { limit: 1, shared: true } };
    await expect(Promise.try(() => simulate({ policy }))).rejects.toThrow('rateLimit.shared is not simulated');
  });

  it('fail each call of a shared limit that has no store', async () => {
    const policy = createPolicy({ rateLimit: { limit: 1, shared: true } });
    await expect(policy.execute(() => 'ok')).rejects.toThrow('needs RedisRateLimitModule');
  });
});

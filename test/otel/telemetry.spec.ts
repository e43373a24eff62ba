import { afterEach, describe, expect, it, jest } from '@jest/globals';
import { context, metrics, trace } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import { TracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from '@opentelemetry/sdk-trace';
import { CallRejectedError } from '../../lib/index.js';
import { ApplicationState } from '../../lib/nest/application-state.js';
import { RetryTelemetryModule } from '../../lib/otel/index.js';
import { ENTRY_POINTS } from '../support/entry-points.js';
import { createFailingOperation, createFailure, createFlakyOperation, createHttpError } from '../support/failures.js';
import { startApplicationWithPolicy, createSensitiveError } from '../support/policies.js';
import { advanceTime, sleep, trackPromise, useFakeTimers } from '../support/time.js';
import { createMetricsSdk } from './metrics-sdk.js';

useFakeTimers();
afterEach(() => {
  for (const api of [metrics, trace, context]) api.disable();
});

const MAIL = { 'retry.policy': 'mail' };
const startWithTelemetry = (options = {}, imports: any[] = [RetryTelemetryModule]) =>
  startApplicationWithPolicy({ jitter: 'none', ...options }, imports);

/** The SDK's reader keeps an interval, so not all timers can be run. */
async function advanceUntilSettled(promise) {
  trackPromise(promise);
  await advanceTime(10_000);
}

function createTracingSdk() {
  const exporter = new InMemorySpanExporter();
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
  trace.setGlobalTracerProvider(new TracerProvider({ spanProcessors: [new SimpleSpanProcessor({ exporter })] }));
  return {
    runInSpan: (name, work) =>
      trace.getTracer('test').startActiveSpan(name, (span) => work().finally(() => span.end())),
    getSpanEvents: (name) => exporter.getFinishedSpans().find((span) => span.name === name)!.events,
  };
}

describe('metrics', () => {
  it('count each kind of event, and the delays in seconds', async () => {
    const { collect } = createMetricsSdk();
    const onRetry = ({ attempt }) => attempt === 1 && Promise.reject(new Error('observer'));
    const { app, policy, control } = await startWithTelemetry({
      maxAttempts: 3,
      circuitBreaker: { minCalls: 3 },
      onRetry,
    });
    await advanceUntilSettled(policy.execute(createFailingOperation(() => createFailure('transient'))));
    control.apply({ pause: '1h' });
    await advanceUntilSettled(policy.execute(createFlakyOperation(0)));
    app.get(ApplicationState).runtime.emit({ type: 'shed', priority: 'background', cause: 'in-flight' });

    const transient = { ...MAIL, 'error.type': 'transient' };
    const points = await collect();
    expect(points).toMatchObject({
      'retry.retries': [[2, transient]],
      'retry.wait.duration': [[{ count: 2, min: 0.5, max: 1 }, transient]],
      'retry.give_ups': [[1, { ...transient, 'retry.reason': 'max-attempts' }]],
      'retry.refusals': [[1, { ...MAIL, 'retry.reason': 'paused' }]],
      'retry.breaker.changes': [[1, { ...MAIL, 'retry.breaker.state': 'open' }]],
      'retry.directives': [[1, { 'retry.directive.action': 'applied', 'retry.directive.source': 'local' }]],
      'retry.shed.requests': [[1, { 'retry.priority': 'background', 'retry.shed.cause': 'in-flight' }]],
      'retry.faults': [[1, { ...MAIL, 'retry.fault.source': 'onRetry' }]],
      'retry.breaker.open': [[1, MAIL]],
      'retry.paused': [[1, MAIL]],
    });
    expect(points['retry.wait.duration'][0][0].buckets.counts.filter(Boolean)).toEqual([1, 1]);
  });

  it('show the state of a rate limit', async () => {
    const { collect } = createMetricsSdk();
    const { policy } = await startWithTelemetry({ rateLimit: 10 });
    for (let count = 0; count < 3; count++) trackPromise(policy.execute(() => 'ok'));
    expect(await collect()).toMatchObject({
      'retry.rate_limit.queued': [[2, MAIL]],
      'retry.rate_limit.wait': [[0.309, MAIL]],
      'retry.rate_limit.degraded': [[0, MAIL]],
    });
    await advanceTime(300);
  });

  it('show live state in gauges, for the enabled limiters, until the application closes', async () => {
    const { collect } = createMetricsSdk();
    const { app, policy } = await startWithTelemetry({ concurrency: 2 });
    for (let count = 0; count < 3; count++) trackPromise(policy.execute(() => sleep(100)));
    expect(await collect()).toEqual({
      'retry.call.open': [[3, MAIL]],
      'retry.paused': [[0, MAIL]],
      'retry.budget.tokens': [[10, MAIL]],
      'retry.budget.queued': [[0, MAIL]],
      'retry.concurrency.running': [[2, MAIL]],
      'retry.concurrency.queued': [[1, MAIL]],
    });
    await advanceTime(200);
    await collect();
    await app.close();
    expect(await collect()).toEqual({});
    expect(jest.getTimerCount()).toBe(1);
  });

  it.each([
    ['bare', () => [RetryTelemetryModule]],
    ['through forRoot', () => [RetryTelemetryModule.forRoot()]],
    ['twice', () => [RetryTelemetryModule, RetryTelemetryModule.forRoot()]],
  ])(
    'are recorded once with the module imported %s, by an SDK that is registered after start-up',
    async (_how, imports) => {
      const { policy } = await startWithTelemetry({}, imports());
      await advanceUntilSettled(policy.execute(createFlakyOperation(1)));
      const { collect } = createMetricsSdk();
      await advanceUntilSettled(policy.execute(createFlakyOperation(1)));
      expect((await collect())['retry.retries']).toEqual([[1, { ...MAIL, 'error.type': 'unknown' }]]);
    },
  );

  it('reach a late SDK without any event', async () => {
    await startWithTelemetry();
    await advanceTime(5000);
    const { collect } = createMetricsSdk();
    await advanceTime(1000);
    expect(await collect()).toMatchObject({ 'retry.call.open': [[0, MAIL]] });
  });

  it('go to the provider that forRoot is given, and not to the global one', async () => {
    const [global, own] = [createMetricsSdk(), createMetricsSdk({ isGlobal: false })];
    const { policy } = await startWithTelemetry({}, [RetryTelemetryModule.forRoot({ meterProvider: own.provider })]);
    await advanceUntilSettled(policy.execute(createFlakyOperation(1)));
    expect(await own.collect()).toHaveProperty(['retry.retries']);
    expect(await global.collect()).toEqual({});
  });

  it('are limited to 500 policy names', async () => {
    const { collect } = createMetricsSdk();
    const { policy } = await startWithTelemetry({ maxAttempts: 1 });
    await advanceUntilSettled(
      Promise.allSettled(
        [...Array(600).keys()].map((n) => policy.with({ name: `${n}` }).execute(createFailingOperation())),
      ),
    );
    const series = (await collect())['retry.give_ups'];
    expect(series).toHaveLength(501);
    expect(series.at(-1)).toMatchObject([100, { 'retry.policy': '_OTHER' }]);
  });

  it('reject a bad option', () => {
    expect(() => RetryTelemetryModule.forRoot({ meterProvider: {} as any })).toThrow('MeterProvider');
  });
});

describe('span events', () => {
  it.each(ENTRY_POINTS)('of %s are added to the span of their own call, also after a queue', async (_face, call) => {
    const { policy } = await startWithTelemetry({ maxAttempts: 2, concurrency: 1 });
    const { runInSpan, getSpanEvents } = createTracingSdk();
    const callInSpan = (status) =>
      runInSpan(`${status}`, () =>
        call(
          policy,
          createFailingOperation(() => createHttpError(status)),
        ),
      );
    await advanceUntilSettled(Promise.allSettled([500, 502].map(callInSpan)));
    for (const status of [500, 502]) {
      const shared = { ...MAIL, 'error.type': 'server', 'http.response.status_code': status };
      expect(getSpanEvents(`${status}`)).toMatchObject([
        { name: 'retry.scheduled', attributes: { ...shared, 'retry.attempt': 1, 'retry.wait.duration': 0.5 } },
        { name: 'retry.give_up', attributes: { ...shared, 'retry.attempt': 2, 'retry.reason': 'max-attempts' } },
      ]);
    }
  });

  it.each([
    ['attemptTimeout', () => sleep(2000)],
    ['circuit-open', () => Promise.reject(new CallRejectedError('inner', 'circuit-open'))],
  ])('name %s, and give no HTTP status for it', async (code, operation) => {
    const { policy } = await startWithTelemetry({ maxAttempts: 1, attemptTimeout: 1000 });
    const { runInSpan, getSpanEvents } = createTracingSdk();
    await advanceUntilSettled(runInSpan('call', () => policy.execute(operation)));
    const [{ attributes }] = getSpanEvents('call') as any;
    expect([attributes['retry.failure.code'], attributes['http.response.status_code']]).toEqual([code, undefined]);
  });

  it('can be turned off', async () => {
    const { runInSpan, getSpanEvents } = createTracingSdk();
    const { policy } = await startWithTelemetry({}, [RetryTelemetryModule.forRoot({ spanEvents: false })]);
    await advanceUntilSettled(runInSpan('call', () => policy.execute(createFlakyOperation(1))));
    expect(getSpanEvents('call')).toEqual([]);
  });
});

it('keeps arguments, URLs, SQL, addresses and headers out of labels and span events', async () => {
  const [{ exportMetrics }, { runInSpan, getSpanEvents }] = [createMetricsSdk(), createTracingSdk()];
  const { policy } = await startWithTelemetry({ onRetry: () => Promise.reject(createSensitiveError()) });
  await advanceUntilSettled(
    runInSpan('call', () => policy.execute(createFailingOperation(createSensitiveError), { partition: 'SECRET' })),
  );
  const text = JSON.stringify([await exportMetrics(), getSpanEvents('call')]);
  for (const name of ['retry.give_ups', 'retry.faults', 'retry.scheduled']) expect(text).toContain(name);
  expect(text).not.toMatch(/SECRET/i);
});

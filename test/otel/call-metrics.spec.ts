import { afterEach, describe, expect, it } from '@jest/globals';
import { metrics } from '@opentelemetry/api';
import { DataPointType } from '@opentelemetry/sdk-metrics';
import { concat, defer, NEVER, of, throwError } from 'rxjs';
import { backoffRetry, Retryable, RetryModule } from '../../lib/index.js';
import { ApplicationState } from '../../lib/nest/application-state.js';
import { RetryTelemetryModule } from '../../lib/otel/index.js';
import { startApplication } from '../support/applications.js';
import { ENTRY_POINTS } from '../support/entry-points.js';
import { createFailingOperation, createFailure, createFlakyOperation, neverSettle } from '../support/failures.js';
import { startApplicationWithPolicy } from '../support/policies.js';
import { advanceTime, sleep, trackObservable, trackPromise, useFakeTimers } from '../support/time.js';
import { createMetricsSdk } from './metrics-sdk.js';

useFakeTimers();
afterEach(() => metrics.disable());

/** Each data point as text, such as "2 failure retried server 0.3s". */
function formatPoints(points: any[] = []) {
  return points
    .map(([value, { 'retry.outcome': outcome, 'retry.retried': retried, 'error.type': kind }]) =>
      [value.count ?? value, outcome, retried && 'retried', kind, value.count && `${Number(value.sum.toFixed(3))}s`]
        .filter(Boolean)
        .join(' '),
    )
    .sort();
}

async function startWithMetrics(options = {}) {
  const { collect } = createMetricsSdk();
  const started = await startApplicationWithPolicy({ jitter: 'none', ...options }, [RetryTelemetryModule]);
  const collectCalls = async () => {
    await advanceTime(60_000);
    const points = await collect();
    const [calls, durations, attempts] = ['calls', 'call.duration', 'attempt.duration'].map((name) =>
      formatPoints(points[`retry.${name}`]),
    );
    return { calls, durations, attempts };
  };
  return { ...started, collectCalls };
}

const withLatency = (latencyMs, operation) => () => sleep(latencyMs).then(operation);
const createTransientFailure = () => createFailure('transient');

describe.each(ENTRY_POINTS)('call metrics, through %s', (_entryPoint, call) => {
  it('separate first-attempt successes, calls saved by a retry, and failures', async () => {
    const { policy, collectCalls } = await startWithMetrics({ maxAttempts: 2, fallback: () => 'fallback' });
    for (const failureCount of [0, 0, 1, 2]) {
      trackPromise(call(policy, withLatency(100, createFlakyOperation(failureCount, createTransientFailure))));
    }
    expect(await collectCalls()).toEqual({
      calls: ['1 failure retried transient', '1 success retried', '2 success'],
      durations: ['1 failure retried transient 0.7s', '1 success retried 0.7s', '2 success 0.2s'],
      attempts: [
        '1 failure retried transient 0.1s',
        '1 success retried 0.1s',
        '2 failure transient 0.2s',
        '2 success 0.2s',
      ],
    });
  });

  it('count a queue in the duration of the call but not of the attempt, and a full queue as rejected', async () => {
    const { policy, collectCalls } = await startWithMetrics({ concurrency: { limit: 1, queue: 1 } });
    for (let index = 0; index < 3; index++) trackPromise(call(policy, () => sleep(100)));
    expect(await collectCalls()).toMatchObject({
      durations: ['1 rejected 0s', '2 success 0.3s'],
      attempts: ['2 success 0.2s'],
    });
  });

  it('count a timeout as a failure, and an abort as cancelled', async () => {
    const { policy, collectCalls } = await startWithMetrics({ attemptTimeout: 200 });
    const controller = new AbortController();
    trackPromise(call(policy, neverSettle));
    trackPromise(call(policy, neverSettle, controller.signal));
    await advanceTime(50);
    controller.abort();
    const expected = ['1 cancelled 0.05s', '1 failure ambiguous 0.2s'];
    expect(await collectCalls()).toMatchObject({ durations: expected, attempts: expected });
  });
});

describe('call metrics', () => {
  it('count a stream once, at its first value or when it is unsubscribed before that', async () => {
    const { policy, collectCalls } = await startWithMetrics({ maxAttempts: 2 });
    for (const source of [NEVER, concat(of(1), NEVER)])
      trackObservable(source.pipe(backoffRetry(policy))).subscription.unsubscribe();
    trackObservable(concat(of(1), throwError(createTransientFailure)).pipe(backoffRetry(policy)));
    expect((await collectCalls()).calls).toEqual(['1 cancelled', '2 success']);
  });

  it('count the loser of a hedge as cancelled, and the call as not retried', async () => {
    const { policy, retry, collectCalls } = await startWithMetrics({ idempotent: true, hedging: { delay: 100 } });
    trackPromise(policy.execute(({ number }) => sleep(number === 1 ? 1000 : 50)));
    expect(await collectCalls()).toMatchObject({
      calls: ['1 success'],
      attempts: ['1 cancelled 0.15s', '1 success 0.05s'],
    });
    expect(retry.stats()).toMatchObject([{ hedging: { hedges: 1, wins: 1 } }]);
  });

  it('include an inline operator', async () => {
    const { collectCalls } = await startWithMetrics();
    trackObservable(defer(createFailingOperation(() => createFailure('permanent'))).pipe(backoffRetry()));
    expect((await collectCalls()).calls).toEqual(['1 failure permanent']);
  });

  it('observe no call until an SDK is registered, and none after shutdown', async () => {
    const { app } = await startApplicationWithPolicy({}, [RetryTelemetryModule]);
    const { runtime } = app.get(ApplicationState);
    expect(runtime.observesAttempts).toBe(false);
    createMetricsSdk();
    await advanceTime(1000);
    expect(runtime.observesAttempts).toBe(true);
    await app.close();
    expect(runtime.observesAttempts).toBe(false);
  });
});

describe('state metrics', () => {
  it('report additive counts as UpDownCounters, and other values as gauges', async () => {
    const { exportMetrics } = createMetricsSdk();
    await startApplicationWithPolicy({ concurrency: 1, circuitBreaker: true }, [RetryTelemetryModule]);
    const exported: any[] = await exportMetrics();
    const getNames = (type) =>
      exported
        .filter((metric) => metric.dataPointType === type && !metric.isMonotonic)
        .map(({ descriptor }) => descriptor.name);
    expect(getNames(DataPointType.SUM)).toEqual([
      'retry.call.open',
      'retry.budget.queued',
      'retry.concurrency.running',
      'retry.concurrency.queued',
    ]);
    expect(getNames(DataPointType.GAUGE)).toEqual(['retry.paused', 'retry.budget.tokens', 'retry.breaker.open']);
  });

  it('add up the states that have the same name', async () => {
    @Retryable({ name: 'crm' })
    class Client {
      async read() {
        await sleep(100);
      }
      async write() {
        await sleep(100);
      }
    }
    const { collect } = createMetricsSdk();
    const app = await startApplication({ imports: [RetryModule.forRoot(), RetryTelemetryModule], providers: [Client] });
    for (const method of ['read', 'read', 'write']) trackPromise(app.get(Client)[method]());
    expect((await collect())['retry.call.open']).toEqual([[3, { 'retry.policy': 'crm' }]]);
    await advanceTime(100);
  });
});

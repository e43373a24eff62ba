import type { BatchObservableCallback, Meter } from '@opentelemetry/api';
import type { PolicyStats } from '../core/policy/stats.js';
import type { AttributeFactory } from './attributes.js';

interface StateMetric {
  readonly name: string;
  readonly unit: string;
  readonly description: string;
  /** How the values of several states combine. A `sum` is an UpDownCounter, and any other is a Gauge. */
  readonly aggregation: 'sum' | 'min' | 'max';
  readonly getValue: (stats: PolicyStats) => number | boolean | undefined;
}

const STATE_METRICS: StateMetric[] = [
  {
    name: 'retry.call.open',
    unit: '{call}',
    description: 'Calls that are running, waiting or queued',
    aggregation: 'sum',
    getValue: (stats) => stats.openCalls,
  },
  {
    name: 'retry.paused',
    unit: '1',
    description: '1 while a directive pauses the policy',
    aggregation: 'max',
    getValue: (stats) => stats.paused,
  },
  {
    name: 'retry.budget.tokens',
    unit: '{token}',
    description: 'Retry tokens in the budget of the partition that has the fewest',
    aggregation: 'min',
    getValue: (stats) => stats.budget?.tokens,
  },
  {
    name: 'retry.budget.queued',
    unit: '{call}',
    description: 'Calls that wait for the budget',
    aggregation: 'sum',
    getValue: (stats) => stats.budget?.queued,
  },
  {
    name: 'retry.breaker.open',
    unit: '1',
    description: '1 while the circuit is open or half-open',
    aggregation: 'max',
    getValue: ({ circuitBreaker }) => circuitBreaker && circuitBreaker.state !== 'closed',
  },
  {
    name: 'retry.throttle.ratio',
    unit: '1',
    description: 'The share of calls that the adaptive throttle rejects',
    aggregation: 'max',
    getValue: (stats) => stats.adaptiveThrottle?.refusalRate,
  },
  {
    name: 'retry.concurrency.running',
    unit: '{attempt}',
    description: 'Attempts that hold a concurrency permit',
    aggregation: 'sum',
    getValue: (stats) => stats.concurrency?.running,
  },
  {
    name: 'retry.concurrency.queued',
    unit: '{call}',
    description: 'Calls that wait for a concurrency permit',
    aggregation: 'sum',
    getValue: (stats) => stats.concurrency?.queued,
  },
  {
    name: 'retry.rate_limit.queued',
    unit: '{call}',
    description: 'Calls that wait for the rate limit',
    aggregation: 'sum',
    getValue: (stats) => stats.rateLimit?.queued,
  },
  {
    name: 'retry.rate_limit.wait',
    unit: 's',
    description: 'The expected wait of a new call',
    aggregation: 'max',
    getValue: ({ rateLimit }) => rateLimit && rateLimit.wait / 1000,
  },
  {
    name: 'retry.rate_limit.degraded',
    unit: '1',
    description: '1 while a shared limit has no Redis',
    aggregation: 'max',
    getValue: (stats) => stats.rateLimit?.degraded,
  },
];

const AGGREGATE = { sum: (a: number, b: number) => a + b, min: Math.min, max: Math.max };

/** Reports the result of `getStats` at each collection. Returns a function that stops that. */
export function observeState(meter: Meter, getStats: () => PolicyStats[], attributes: AttributeFactory): () => void {
  const instruments = STATE_METRICS.map(({ name, unit, description, aggregation }) =>
    meter[aggregation === 'sum' ? 'createObservableUpDownCounter' : 'createObservableGauge'](name, {
      unit,
      description,
    }),
  );
  const callback: BatchObservableCallback = (result) => {
    // Several states can have the same name, and the SDK keeps only the last value for a set of attributes.
    for (const [name, group] of Map.groupBy(getStats(), ({ policy }) => attributes.limitPolicyName(policy))) {
      for (const [index, { aggregation, getValue }] of STATE_METRICS.entries()) {
        const values = group.flatMap((stats) => getValue(stats) ?? []).map(Number);
        if (values.length === 0) continue;
        const value = values.reduce((a, b) => AGGREGATE[aggregation](a, b));
        result.observe(instruments[index]!, value, { 'retry.policy': name });
      }
    }
  };
  meter.addBatchObservableCallback(callback, instruments);
  return () => meter.removeBatchObservableCallback(callback, instruments);
}

import type { Attributes, Counter, Histogram, Meter } from '@opentelemetry/api';
import type { RetryEvent } from '../core/events.js';
import type { CallObserver, Measurement } from '../core/runtime/call-observer.js';
import type { AttributeFactory } from './attributes.js';

const EVENT_COUNTERS: Record<RetryEvent['type'], [name: string, unit: string, description: string]> = {
  retry: ['retry.retries', '{retry}', 'Failed attempts after which a retry was scheduled'],
  hedge: ['retry.hedges', '{attempt}', 'Attempts that started while an earlier attempt of their call was running'],
  'give-up': ['retry.give_ups', '{call}', 'Calls that ended without a result'],
  refusal: ['retry.refusals', '{call}', 'Calls that were rejected before any attempt'],
  breaker: ['retry.breaker.changes', '{change}', 'Changes of a circuit breaker to a state'],
  directive: ['retry.directives', '{directive}', 'Directives that were applied, removed or ignored'],
  shed: ['retry.shed.requests', '{request}', 'Requests that this server rejected before their handler ran'],
  fault: ['retry.faults', '{fault}', 'Failures of hooks, listeners and jobs'],
};

/** In seconds. The SDK's default buckets suit milliseconds. */
const DELAY_BUCKETS = [0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800];
const LATENCY_BUCKETS = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300];

/** The counters and histograms of one application on one meter. */
export class Instruments implements CallObserver {
  private readonly eventCounters = new Map<string, Counter>();
  private readonly calls: Counter;
  private readonly delayDuration: Histogram;
  private readonly callDuration: Histogram;
  private readonly attemptDuration: Histogram;

  constructor(
    meter: Meter,
    private readonly attributes: AttributeFactory,
  ) {
    for (const [type, [name, unit, description]] of Object.entries(EVENT_COUNTERS)) {
      this.eventCounters.set(type, meter.createCounter(name, { unit, description }));
    }
    this.calls = meter.createCounter('retry.calls', { unit: '{call}', description: 'Calls that have ended' });
    const createHistogram = (name: string, description: string, explicitBucketBoundaries: number[]): Histogram =>
      meter.createHistogram(name, { unit: 's', description, advice: { explicitBucketBoundaries } });
    this.delayDuration = createHistogram(
      'retry.wait.duration',
      'The delay that was chosen before a retry',
      DELAY_BUCKETS,
    );
    this.callDuration = createHistogram(
      'retry.call.duration',
      'The duration of a call, with its delays and queues',
      LATENCY_BUCKETS,
    );
    this.attemptDuration = createHistogram('retry.attempt.duration', 'The duration of one attempt', LATENCY_BUCKETS);
  }

  recordEvent(event: RetryEvent, attributes: Attributes): void {
    this.eventCounters.get(event.type)!.add(1, attributes);
    if (event.type === 'retry') this.delayDuration.record(event.delay / 1000, attributes);
  }

  recordCall(measurement: Measurement): void {
    const attributes = this.attributes.createForMeasurement(measurement);
    this.calls.add(1, attributes);
    this.callDuration.record(measurement.durationMs / 1000, attributes);
  }

  recordAttempt(measurement: Measurement): void {
    this.attemptDuration.record(measurement.durationMs / 1000, this.attributes.createForMeasurement(measurement));
  }
}

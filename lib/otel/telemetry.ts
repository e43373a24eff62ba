import { createNoopMeter, type MeterProvider, metrics, trace } from '@opentelemetry/api';
import { getGlobalState } from '../util/global-state.js';
import type { RetryEvent } from '../core/events.js';
import type { ApplicationState } from '../nest/application-state.js';
import { AttributeFactory, getSpanAttributes } from './attributes.js';
import { Instruments } from './instruments.js';
import { observeState } from './state-instruments.js';

const SCOPE = 'nestjs-safe-retry';
const PROVIDER_POLL_INTERVAL_MS = 1000;

const SPAN_EVENTS: Record<RetryEvent['type'], string> = {
  retry: 'retry.scheduled',
  'give-up': 'retry.give_up',
  refusal: 'retry.refusal',
  hedge: 'retry.hedge',
  breaker: 'retry.breaker.change',
  directive: 'retry.directive',
  shed: 'retry.shed',
  fault: 'retry.fault',
};

const telemetryByApplication = getGlobalState('telemetry', () => new WeakMap<ApplicationState, Telemetry>());

export interface TelemetryConfig {
  readonly meterProvider?: MeterProvider;
  readonly spanEvents?: boolean;
}

interface ProviderBinding {
  readonly provider: MeterProvider;
  readonly instruments: Instruments;
  readonly isRecording: boolean;
  readonly stopObservingState: () => void;
}

/** Forwards the events, calls and state of one application to OpenTelemetry. */
export class Telemetry {
  config: TelemetryConfig = {};
  private readonly attributes = new AttributeFactory();
  private readonly unsubscribe: () => void;
  private binding: ProviderBinding | undefined;
  private timer: NodeJS.Timeout | undefined;

  private constructor(private readonly application: ApplicationState) {
    this.unsubscribe = application.runtime.subscribe((event) => this.recordEvent(event));
  }

  /** There is one for each application, so that a second import does not count everything twice. */
  static getOrCreate(application: ApplicationState): Telemetry {
    return telemetryByApplication.getOrInsertComputed(application, () => new Telemetry(application));
  }

  /** Instruments that were created before the SDK was registered record nothing, so a new provider gets new ones. */
  bindProvider(): ProviderBinding {
    const { application, attributes } = this;
    const provider = this.config.meterProvider ?? metrics.getMeterProvider();
    if (provider === this.binding?.provider) return this.binding;
    this.binding?.stopObservingState();
    const meter = provider.getMeter(SCOPE);
    const instruments = new Instruments(meter, attributes);
    const isRecording = meter !== createNoopMeter();
    // Without an SDK no call is observed, so successful calls keep their fast path.
    application.runtime.callObserver = isRecording ? instruments : undefined;
    const stopObservingState = observeState(meter, () => application.getStats(), attributes);
    return (this.binding = { provider, instruments, isRecording, stopObservingState });
  }

  /** The API does not announce an SDK, and a healthy application emits no event that would detect one. */
  pollForProvider(): void {
    clearTimeout(this.timer);
    if (this.bindProvider().isRecording) return;
    this.timer = setTimeout(() => this.pollForProvider(), PROVIDER_POLL_INTERVAL_MS).unref();
  }

  stop(): void {
    clearTimeout(this.timer);
    this.unsubscribe();
    this.application.runtime.callObserver = undefined;
    this.binding?.stopObservingState();
  }

  private recordEvent(event: RetryEvent): void {
    const attributes = this.attributes.createForEvent(event);
    this.bindProvider().instruments.recordEvent(event, attributes);
    const span = this.config.spanEvents === false ? undefined : trace.getActiveSpan();
    if (span?.isRecording()) span.addEvent(SPAN_EVENTS[event.type], { ...attributes, ...getSpanAttributes(event) });
  }
}

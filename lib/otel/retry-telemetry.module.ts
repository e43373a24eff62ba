import { type DynamicModule, Inject, Module, Optional } from '@nestjs/common';
import type { MeterProvider } from '@opentelemetry/api';
import * as v from 'valibot';
import { type Fields, isRecord, parseFields } from '../core/options/parse-fields.js';
import { createSchema, booleanSchema } from '../core/options/schemas.js';
import { ApplicationState } from '../nest/application-state.js';
import { applicationStateProvider } from '../nest/retry.module.js';
import { Telemetry, type TelemetryConfig } from './telemetry.js';

export interface RetryTelemetryOptions {
  /** Where the metrics go. Default: the global provider, whenever that is registered. */
  meterProvider?: MeterProvider;
  /** Add each event to the span that is active in its call. Default true. */
  spanEvents?: boolean;
}

const TELEMETRY_CONFIG = Symbol.for('nestjs-safe-retry/telemetry-config');

const FIELDS: Fields<TelemetryConfig> = {
  meterProvider: createSchema(
    'an OpenTelemetry MeterProvider',
    v.custom<MeterProvider>((input) => isRecord(input) && typeof input.getMeter === 'function'),
  ),
  spanEvents: booleanSchema,
};

/** Records the application's retries as OpenTelemetry metrics and span events. Import it directly, or through `forRoot`. */
@Module({ providers: [applicationStateProvider] })
export class RetryTelemetryModule {
  private readonly telemetry: Telemetry;

  /** @internal */
  constructor(
    @Inject(ApplicationState) application: ApplicationState,
    @Optional() @Inject(TELEMETRY_CONFIG) config?: TelemetryConfig,
  ) {
    this.telemetry = Telemetry.getOrCreate(application);
    if (config) this.telemetry.config = config;
    this.telemetry.bindProvider();
  }

  static forRoot(options: RetryTelemetryOptions = {}): DynamicModule {
    const config = parseFields(FIELDS, options, 'RetryTelemetryModule');
    return { module: RetryTelemetryModule, providers: [{ provide: TELEMETRY_CONFIG, useValue: config }] };
  }

  /** @internal */
  onApplicationBootstrap(): void {
    this.telemetry.pollForProvider();
  }

  /** @internal */
  onApplicationShutdown(): void {
    this.telemetry.stop();
  }
}

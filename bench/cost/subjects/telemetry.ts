import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import type { ModuleMetadata } from '@nestjs/common';
import type { RetryEvent } from 'nestjs-safe-retry';
import type { Client, Setup } from '../work.js';

export interface Telemetry
  extends Pick<Client<never>, 'getObservedRetryCount' | 'close'>, Pick<ModuleMetadata, 'imports'> {}

function listenToChannel(): Telemetry {
  let retries = 0;
  const listener = (event: unknown): void => void ((event as RetryEvent).type === 'retry' && retries++);
  subscribe('nestjs-safe-retry', listener);
  return { getObservedRetryCount: () => retries, close: () => unsubscribe('nestjs-safe-retry', listener) };
}

async function recordMetrics(): Promise<Telemetry> {
  const { MeterProvider, MetricReader } = await import('@opentelemetry/sdk-metrics');
  const { RetryTelemetryModule } = await import('nestjs-safe-retry/otel');
  const reader = new (class extends MetricReader {
    protected async onForceFlush(): Promise<void> {}
    protected async onShutdown(): Promise<void> {}
  })();
  const meterProvider = new MeterProvider({ readers: [reader] });
  const getObservedRetryCount = async (): Promise<number> => {
    const { scopeMetrics } = (await reader.collect()).resourceMetrics;
    const retries = scopeMetrics[0]?.metrics.find(({ descriptor }) => descriptor.name === 'retry.retries');
    return retries?.dataPoints.reduce((sum, { value }) => sum + Number(value), 0) ?? 0;
  };
  return {
    imports: [RetryTelemetryModule.forRoot({ meterProvider })],
    getObservedRetryCount,
    close: () => meterProvider.shutdown(),
  };
}

export async function startTelemetry({ telemetry }: Setup): Promise<Telemetry> {
  if (!telemetry) return {};
  return telemetry === 'otel' ? recordMetrics() : listenToChannel();
}

import { metrics } from '@opentelemetry/api';
import {
  AggregationTemporality,
  InMemoryMetricExporter,
  MeterProvider,
  PeriodicExportingMetricReader,
} from '@opentelemetry/sdk-metrics';
import { advanceTime } from '../support/time.js';

/** An in-memory SDK for tests that use fake timers. */
export function createMetricsSdk({ isGlobal = true } = {}) {
  const exporter = new InMemoryMetricExporter(AggregationTemporality.DELTA);
  const reader = new PeriodicExportingMetricReader({ exporter, exportIntervalMillis: 1e9 });
  const provider = new MeterProvider({ readers: [reader] });
  if (isGlobal) metrics.setGlobalMeterProvider(provider);
  const exportMetrics = async () => {
    exporter.reset();
    const flushed = reader.forceFlush();
    await advanceTime(1);
    await flushed;
    return exporter.getMetrics().flatMap(({ scopeMetrics }) => scopeMetrics.flatMap((scope) => scope.metrics));
  };
  /** What was recorded since the last call, as `[value, attributes]` by name. */
  const collect = async (): Promise<any> =>
    Object.fromEntries(
      (await exportMetrics()).map(({ descriptor, dataPoints }) => [
        descriptor.name,
        dataPoints.map(({ value, attributes }) => [value, attributes]),
      ]),
    );
  return { provider, exportMetrics, collect };
}

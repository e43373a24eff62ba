import { Module } from '@nestjs/common';
import { PrometheusExporter } from '@opentelemetry/exporter-prometheus';
import { MeterProvider } from '@opentelemetry/sdk-metrics';
import { RetryTelemetryModule } from 'nestjs-safe-retry/otel';
import { MetricsController } from './metrics.controller.js';

const exporter = new PrometheusExporter({ preventServerStart: true });

/** Serves the library's metrics to Prometheus, for the dashboard and the alert rules in docs/monitoring. */
@Module({
  imports: [RetryTelemetryModule.forRoot({ meterProvider: new MeterProvider({ readers: [exporter] }) })],
  controllers: [MetricsController],
  providers: [{ provide: PrometheusExporter, useValue: exporter }],
})
export class MetricsModule {}

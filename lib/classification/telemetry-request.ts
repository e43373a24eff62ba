import type { HeaderMap } from './retry-after.js';

/** The request headers by which exporters identify themselves. */
const EXPORTER_HEADERS = new Map([
  ['user-agent', /\bOTel-OTLP-Exporter/i],
  ['content-type', /^application\/x-sentry-envelope/],
  ['x-sentry-auth', /./],
  ['datadog-meta-lang', /./],
]);

/** Whether a request exports telemetry, which is not an effect of the attempt that it happens to start in. */
export function isTelemetryRequest(
  selectHeaders: (isSelected: (lowerCaseName: string) => boolean) => HeaderMap,
): boolean {
  const headers = selectHeaders((name) => EXPORTER_HEADERS.has(name));
  return headers.entries().some(([name, value]) => EXPORTER_HEADERS.get(name)!.test(value));
}

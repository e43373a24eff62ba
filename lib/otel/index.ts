export { RetryTelemetryModule, type RetryTelemetryOptions } from './retry-telemetry.module.js';

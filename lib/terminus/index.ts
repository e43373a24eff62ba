export { RetryHealthIndicator, type RetryHealthOptions } from './retry.health.js';

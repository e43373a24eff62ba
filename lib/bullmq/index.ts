export { type BullmqRetry, bullmqRetry, type BullmqRetryOptions } from './bullmq-retry.js';

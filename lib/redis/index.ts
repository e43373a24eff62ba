export { RedisRetryControlModule } from './directives/redis-retry-control.module.js';
export type {
  RedisRetryControlAsyncOptions,
  RedisRetryControlOptions,
  RedisRetryControlOptionsFactory,
} from './directives/redis-retry-control.options.js';
export type { RedisClusterOptions, RedisConnectionOptions } from './redis-options.js';
export { RedisRateLimitModule } from './rate-limit/redis-rate-limit.module.js';
export type {
  RedisRateLimitAsyncOptions,
  RedisRateLimitOptions,
  RedisRateLimitOptionsFactory,
} from './rate-limit/redis-rate-limit.options.js';

import type { AsyncOptions } from '../../nest/retry-module.options.js';
import type { RedisConnectionOptions } from '../redis-options.js';

export interface RedisRateLimitOptions {
  /** A `redis://` or `rediss://` URL, ioredis options with a `host`, `path` or `sentinels`, or `{ nodes }`. No default. */
  connection: RedisConnectionOptions;
  /** The start of every key. Policies with the same `key` and name share a limit. Default `'nestjs-safe-retry:rate-limit'`. */
  key?: string;
}

export interface RedisRateLimitOptionsFactory {
  createRedisRateLimitOptions(): RedisRateLimitOptions | Promise<RedisRateLimitOptions>;
}

export type RedisRateLimitAsyncOptions = AsyncOptions<RedisRateLimitOptions, RedisRateLimitOptionsFactory>;

import type { AsyncOptions } from '../../nest/retry-module.options.js';
import { parseRedisConfig, type RedisConfig, type RedisConnectionOptions } from '../redis-options.js';

export interface RedisRetryControlOptions {
  /** A `redis://` or `rediss://` URL, ioredis options with a `host`, `path` or `sentinels`, or `{ nodes }`. No default. */
  connection: RedisConnectionOptions;
  /** The hash that holds the directives. Applications that use one key share them. Default `'nestjs-safe-retry:directives'`. */
  key?: string;
}

export interface RedisRetryControlOptionsFactory {
  createRedisRetryControlOptions(): RedisRetryControlOptions | Promise<RedisRetryControlOptions>;
}

export type RedisRetryControlAsyncOptions = AsyncOptions<RedisRetryControlOptions, RedisRetryControlOptionsFactory>;

export const MODULE_NAME = 'RedisRetryControlModule';

export function parseRetryControlConfig(options: unknown): RedisConfig {
  return parseRedisConfig(options, MODULE_NAME, 'nestjs-safe-retry:directives');
}

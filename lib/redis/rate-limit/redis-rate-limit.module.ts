import { type DynamicModule, Inject, Module, Optional } from '@nestjs/common';
import { ApplicationState } from '../../nest/application-state.js';
import { createAsyncProviders } from '../../nest/retry-module.options.js';
import { applicationStateProvider } from '../../nest/retry.module.js';
import { RedisConnection } from '../redis-connection.js';
import { parseRedisConfig, type RedisConfig, requireRedisConfig } from '../redis-options.js';
import { RedisRateLimitStore } from './redis-rate-limit-store.js';
import type { RedisRateLimitAsyncOptions, RedisRateLimitOptions } from './redis-rate-limit.options.js';

const MODULE_NAME = 'RedisRateLimitModule';
const RATE_LIMIT_CONFIG = Symbol.for('nestjs-safe-retry/redis-rate-limit-config');

function parseConfig(options: unknown): RedisConfig {
  return parseRedisConfig(options, MODULE_NAME, 'nestjs-safe-retry:rate-limit');
}

/** Enforces each `rateLimit` that is `shared` across all instances that use the same Redis. Import it once. */
@Module({ providers: [applicationStateProvider] })
export class RedisRateLimitModule {
  private readonly connection: RedisConnection;
  private readonly store: RedisRateLimitStore;

  /** @internal */
  constructor(
    @Inject(ApplicationState) { runtime }: ApplicationState,
    @Optional() @Inject(RATE_LIMIT_CONFIG) config: RedisConfig | undefined,
  ) {
    const { connection, key } = requireRedisConfig(config, MODULE_NAME);
    this.connection = new RedisConnection(connection, (error) =>
      runtime.emit({ type: 'fault', policy: MODULE_NAME, source: 'sharing rate limits', error }),
    );
    runtime.rateLimitStore = this.store = new RedisRateLimitStore(this.connection, key);
  }

  static forRoot(options: RedisRateLimitOptions): DynamicModule {
    return {
      module: RedisRateLimitModule,
      providers: [{ provide: RATE_LIMIT_CONFIG, useValue: parseConfig(options) }],
    };
  }

  static forRootAsync(options: RedisRateLimitAsyncOptions): DynamicModule {
    const providers = createAsyncProviders(
      `${MODULE_NAME}.forRootAsync()`,
      RATE_LIMIT_CONFIG,
      options,
      (factory) => factory.createRedisRateLimitOptions(),
      parseConfig,
    );
    return { module: RedisRateLimitModule, imports: options.imports ?? [], providers };
  }

  /** @internal */
  onModuleInit(): Promise<void> {
    return this.store.open();
  }

  /** @internal */
  onApplicationShutdown(): Promise<void> {
    return this.connection.close();
  }
}

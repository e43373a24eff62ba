import { type DynamicModule, Inject, Module, Optional } from '@nestjs/common';
import { ApplicationState } from '../../nest/application-state.js';
import { createAsyncProviders } from '../../nest/retry-module.options.js';
import { applicationStateProvider } from '../../nest/retry.module.js';
import { type RedisConfig, requireRedisConfig } from '../redis-options.js';
import { DirectiveSynchronizer } from './directive-synchronizer.js';
import {
  MODULE_NAME,
  parseRetryControlConfig,
  type RedisRetryControlAsyncOptions,
  type RedisRetryControlOptions,
} from './redis-retry-control.options.js';

const REDIS_CONFIG = Symbol.for('nestjs-safe-retry/redis-config');

/** Shares the directives of `RetryControl` with every instance that uses the same Redis. Import it once. */
@Module({ providers: [applicationStateProvider] })
export class RedisRetryControlModule {
  private readonly synchronizer: DirectiveSynchronizer;

  /** @internal */
  constructor(
    @Inject(ApplicationState) application: ApplicationState,
    @Optional() @Inject(REDIS_CONFIG) config: RedisConfig | undefined,
  ) {
    this.synchronizer = new DirectiveSynchronizer(requireRedisConfig(config, MODULE_NAME), application.runtime);
  }

  static forRoot(options: RedisRetryControlOptions): DynamicModule {
    const config = parseRetryControlConfig(options);
    return { module: RedisRetryControlModule, providers: [{ provide: REDIS_CONFIG, useValue: config }] };
  }

  static forRootAsync(options: RedisRetryControlAsyncOptions): DynamicModule {
    const providers = createAsyncProviders(
      `${MODULE_NAME}.forRootAsync()`,
      REDIS_CONFIG,
      options,
      (factory) => factory.createRedisRetryControlOptions(),
      parseRetryControlConfig,
    );
    return { module: RedisRetryControlModule, imports: options.imports ?? [], providers };
  }

  /** @internal */
  onModuleInit(): Promise<void> {
    return this.synchronizer.open();
  }

  /** @internal */
  onApplicationShutdown(): Promise<void> {
    return this.synchronizer.close();
  }
}

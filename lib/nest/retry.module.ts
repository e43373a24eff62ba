import {
  type DynamicModule,
  Global,
  Inject,
  Module,
  type ModuleMetadata,
  type Provider,
  type Type,
} from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { getGlobalState } from '../util/global-state.js';
import { addRegisteredPolicyNames } from './policy-token.js';
import { policyTokensModule, RetryPolicyTokensModule } from './policy-tokens.module.js';
import { RetryControl } from './retry-control.js';
import { ApplicationState } from './application-state.js';
import { RetryLifecycle } from './retry-lifecycle.js';
import {
  createAsyncProviders,
  FEATURE_CONFIG,
  parseConfig,
  parseFeatureConfig,
  RETRY_CONFIG,
  type RetryFeatureAsyncOptions,
  type RetryFeatureOptions,
  type RetryModuleAsyncOptions,
  type RetryModuleOptions,
} from './retry-module.options.js';
import { RetryService } from './retry.service.js';

/** For any module of this package that needs the application's state. */
export const applicationStateProvider: Provider = {
  provide: ApplicationState,
  inject: [ModulesContainer],
  useFactory: (modules: ModulesContainer) => ApplicationState.getOrCreate(modules),
};

/**
 * Its hooks run after all others at start-up and before them at shutdown, so no user's hook waits for a backoff.
 * No global module may inject from it: Nest 12 would then close it last.
 */
@Module({ providers: [applicationStateProvider] })
class RetryOutermostModule {
  constructor(
    @Inject(ApplicationState) application: ApplicationState,
    @Inject(RetryLifecycle) private readonly lifecycle: RetryLifecycle,
  ) {
    application.container.setHookOrder(RetryOutermostModule, -1);
  }

  onApplicationBootstrap(): void {
    this.lifecycle.completeStartup();
  }

  onModuleDestroy(): Promise<void> {
    return this.lifecycle.stop();
  }

  onApplicationShutdown(): void {
    this.lifecycle.handleModuleShutdown();
  }
}

/** Holds the policies of one `forFeature` call. */
@Module({ imports: [policyTokensModule], exports: [RetryPolicyTokensModule] })
class RetryFeatureModule {}

const dynamicModules = getGlobalState('dynamic-modules', () => ({ count: 0 }));

/** Registers the application's defaults and named policies. It is global: import it once, in the root module. */
@Global()
@Module({
  imports: [RetryOutermostModule, policyTokensModule],
  providers: [applicationStateProvider, RetryLifecycle, RetryService, RetryControl],
  exports: [RetryLifecycle, RetryService, RetryControl],
})
export class RetryModule {
  /** @internal */
  constructor(
    @Inject(ApplicationState) application: ApplicationState,
    @Inject(RetryLifecycle) private readonly lifecycle: RetryLifecycle,
  ) {
    application.assertSingleRoot();
    application.container.setHookOrder(RetryModule, Number.MAX_VALUE);
  }

  static forRoot(options: RetryModuleOptions = {}): DynamicModule {
    const config = parseConfig(options);
    addRegisteredPolicyNames(config.policies.keys());
    return createDynamicModule(RetryModule, [{ provide: RETRY_CONFIG, useValue: config }]);
  }

  static forRootAsync(options: RetryModuleAsyncOptions): DynamicModule {
    const errorPrefix = 'RetryModule.forRootAsync()';
    const providers = createAsyncProviders(
      errorPrefix,
      RETRY_CONFIG,
      options,
      (factory) => factory.createRetryOptions(),
      parseConfig,
    );
    return createDynamicModule(RetryModule, providers, options.imports);
  }

  /** Registers policies in the module that uses them. They start from the `defaults` of `forRoot`. */
  static forFeature(options: RetryFeatureOptions): DynamicModule {
    const config = parseFeatureConfig(options);
    addRegisteredPolicyNames(config.policies.keys());
    return createDynamicModule(RetryFeatureModule, [{ provide: FEATURE_CONFIG, useValue: config }]);
  }

  static forFeatureAsync(options: RetryFeatureAsyncOptions): DynamicModule {
    const providers = createAsyncProviders(
      'RetryModule.forFeatureAsync()',
      FEATURE_CONFIG,
      options,
      (factory) => factory.createRetryFeatureOptions(),
      parseFeatureConfig,
    );
    return createDynamicModule(RetryFeatureModule, providers, options.imports);
  }

  /** @internal */
  onModuleInit(): Promise<void> {
    return this.lifecycle.initialize();
  }

  /**
   * Nest 10 closes modules in the order in which it started them, so there this hook is the first.
   * @internal
   */
  onModuleDestroy(): Promise<void> {
    return this.lifecycle.stop();
  }

  /** @internal */
  onApplicationShutdown(): void {
    this.lifecycle.handleModuleShutdown();
  }
}

function createDynamicModule(
  module: Type,
  providers: Provider[],
  imports: ModuleMetadata['imports'] = [],
): DynamicModule {
  // Nest 10 merges dynamic modules that look alike, which would drop a second call.
  const distinct = { provide: 'nestjs-safe-retry/module-id', useValue: ++dynamicModules.count };
  return { module, imports, providers: [...providers, distinct] };
}

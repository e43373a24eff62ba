import { type DynamicModule, Inject, Module, Optional } from '@nestjs/common';
import { ApplicationConfig } from '@nestjs/core';
import { ApplicationState } from '../../nest/application-state.js';
import { createAsyncProviders } from '../../nest/retry-module.options.js';
import { applicationStateProvider } from '../../nest/retry.module.js';
import { assertSingleRoot } from '../root-module.js';
import { LoadSheddingGuard } from './load-shedding.guard.js';
import {
  type LoadSheddingAsyncOptions,
  type LoadSheddingOptions,
  MODULE_NAME,
  parseSheddingConfig,
  SHEDDING_CONFIG,
  type SheddingConfig,
} from './load-shedding.options.js';
import { patchExceptionsHandler } from './exceptions-handler-patch.js';

/** Rejects the lowest-priority requests of an overloaded HTTP server. Import it once, in the root module. */
@Module({ providers: [applicationStateProvider] })
export class LoadSheddingModule {
  /** @internal */
  constructor(
    @Optional() @Inject(SHEDDING_CONFIG) config: SheddingConfig | undefined,
    @Inject(ApplicationState) state: ApplicationState,
    @Inject(ApplicationConfig) application: ApplicationConfig,
  ) {
    assertSingleRoot(state, SHEDDING_CONFIG, MODULE_NAME, config);
    // Nest adds every APP_GUARD after this one, so authentication does not run for a shed request.
    application.addGlobalGuard(new LoadSheddingGuard(config, state.runtime));
    patchExceptionsHandler();
  }

  static forRoot(options: LoadSheddingOptions = {}): DynamicModule {
    const providers = [{ provide: SHEDDING_CONFIG, useValue: parseSheddingConfig(options) }];
    return { module: LoadSheddingModule, providers };
  }

  static forRootAsync(options: LoadSheddingAsyncOptions): DynamicModule {
    const providers = createAsyncProviders(
      `${MODULE_NAME}.forRootAsync()`,
      SHEDDING_CONFIG,
      options,
      (factory) => factory.createLoadSheddingOptions(),
      parseSheddingConfig,
    );
    return { module: LoadSheddingModule, imports: options.imports ?? [], providers };
  }
}

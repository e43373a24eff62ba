import type { IncomingMessage, ServerResponse } from 'node:http';
import { type DynamicModule, Inject, Module, type NestModule, Optional } from '@nestjs/common';
import { ApplicationConfig, HttpAdapterHost } from '@nestjs/core';
import { ApplicationState } from '../../nest/application-state.js';
import { createAsyncProviders } from '../../nest/retry-module.options.js';
import { applicationStateProvider } from '../../nest/retry.module.js';
import { assertSingleRoot } from '../root-module.js';
import { registerRequestDeadline, resolveRequestDeadline } from './deadline-registry.js';
import { RequestDeadlineInterceptor } from './request-deadline.interceptor.js';
import { RequestDeadline } from './request-deadline.js';
import {
  DEADLINE_CONFIG,
  type DeadlineConfig,
  MODULE_NAME,
  parseDeadlineConfig,
  type RequestDeadlineAsyncOptions,
  type RequestDeadlineOptions,
} from './request-deadline.options.js';

/** Gives each HTTP request a deadline and a cancellation that its calls inherit. Import it once, in the root module. */
@Module({ providers: [applicationStateProvider] })
export class RequestDeadlineModule implements NestModule {
  private readonly config: DeadlineConfig;

  /** @internal */
  constructor(
    @Optional() @Inject(DEADLINE_CONFIG) config: DeadlineConfig | undefined,
    @Inject(ApplicationState) private readonly state: ApplicationState,
    @Inject(HttpAdapterHost) private readonly adapterHost: HttpAdapterHost,
    @Inject(ApplicationConfig) application: ApplicationConfig,
  ) {
    assertSingleRoot(state, DEADLINE_CONFIG, MODULE_NAME, config);
    this.config = config;
    // Nest adds every APP_GUARD and APP_INTERCEPTOR after these, so the route's timeout covers them.
    application.addGlobalGuard({
      canActivate(context) {
        resolveRequestDeadline(context);
        return true;
      },
    });
    application.addGlobalInterceptor(new RequestDeadlineInterceptor(state.runtime));
  }

  static forRoot(options: RequestDeadlineOptions = {}): DynamicModule {
    const providers = [{ provide: DEADLINE_CONFIG, useValue: parseDeadlineConfig(options) }];
    return { module: RequestDeadlineModule, providers };
  }

  static forRootAsync(options: RequestDeadlineAsyncOptions): DynamicModule {
    const providers = createAsyncProviders(
      `${MODULE_NAME}.forRootAsync()`,
      DEADLINE_CONFIG,
      options,
      (factory) => factory.createRequestDeadlineOptions(),
      parseDeadlineConfig,
    );
    return { module: RequestDeadlineModule, imports: options.imports ?? [], providers };
  }

  /**
   * Called by Nest. The middleware is added to the adapter, and not to the `MiddlewareConsumer`, so that it precedes
   * the middleware of every module and also covers paths outside the global prefix, such as `/graphql`.
   */
  configure(): void {
    this.adapterHost.httpAdapter.use((request: IncomingMessage, response: ServerResponse, next: () => void) => {
      const deadline = new RequestDeadline(request, response, this.config, this.state.runtime.clock);
      registerRequestDeadline(request, deadline);
      deadline.scope.run(() => next());
    });
  }
}

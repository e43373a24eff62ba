import { type DynamicModule, Inject, Module } from '@nestjs/common';
import { LazyModuleLoader, ModulesContainer } from '@nestjs/core';
import type { PolicyResolver } from '../core/policy/policy-resolver.js';
import { isPolicy, RESOLVER, RetryPolicy } from '../core/policy/retry-policy.js';
import { ApplicationState } from './application-state.js';
import { getDependencyTokens, type Provider } from './container.js';
import { getPolicyTokens, parsePolicyToken } from './policy-token.js';
import { ReferenceResolver } from './resolvers/reference-resolver.js';

/** Creates a policy that looks up the name in `token` on first use, so a token that nothing injects cannot fail. */
function createTokenPolicy(application: ApplicationState, token: string): RetryPolicy {
  const policy = new RetryPolicy();
  policy[RESOLVER] = new ReferenceResolver(parsePolicyToken(token)!, application, '@InjectRetryPolicy()', policy);
  return policy;
}

/** Provides the tokens of `@InjectRetryPolicy()`, and validates those that are injected. */
@Module({})
export class RetryPolicyTokensModule {
  private readonly application: ApplicationState;

  constructor(@Inject(ModulesContainer) modules: ModulesContainer, @Inject(LazyModuleLoader) loader: LazyModuleLoader) {
    const application = (this.application = ApplicationState.getOrCreate(modules));
    const { container } = application;
    // The file of a lazy module may be imported, and so request its tokens, after this module was scanned.
    container.beforeLazyLoad(loader, () => {
      for (const token of getPolicyTokens()) {
        container.addExportedValue(RetryPolicyTokensModule, token, () => createTokenPolicy(application, token));
      }
    });
    container.afterLazyLoad(loader, (providers) => {
      for (const resolver of this.getInjectedResolvers(providers)) void resolver.current;
    });
  }

  async onModuleInit(): Promise<void> {
    for (const resolver of this.getInjectedResolvers([...this.application.container.providers]))
      await resolver.resolve();
  }

  /** Skips a token that a test has replaced with a mock. */
  private getInjectedResolvers(providers: Provider[]): PolicyResolver[] {
    return providers
      .flatMap(getDependencyTokens)
      .filter((token) => parsePolicyToken(token) !== undefined)
      .map((token) => this.application.container.getProviders(token).map(({ instance }) => instance))
      .filter((instances) => instances.every(isPolicy))
      .flatMap((policies) => policies.map((policy) => policy[RESOLVER]));
  }
}

/** The getters run when Nest scans the application, which is after every statically imported class has been decorated. */
export const policyTokensModule: DynamicModule = {
  module: RetryPolicyTokensModule,
  global: true,
  get providers() {
    return getPolicyTokens().map((token) => ({
      provide: token,
      inject: [ModulesContainer],
      useFactory: (modules: ModulesContainer) => createTokenPolicy(ApplicationState.getOrCreate(modules), token),
    }));
  },
  get exports() {
    return getPolicyTokens();
  },
};

import type { ModulesContainer } from '@nestjs/core';
import { RetryConfigError } from '../core/errors.js';
import type { ParsedOptions } from '../core/options/resolved-options.js';
import {
  findRootResolver,
  isRootResolver,
  type PolicyResolver,
  RootPolicyResolver,
} from '../core/policy/policy-resolver.js';
import { isPolicy, RESOLVER, RetryPolicy } from '../core/policy/retry-policy.js';
import { collectStats, type PolicyStats } from '../core/policy/stats.js';
import { Runtime } from '../core/runtime/runtime.js';
import { getGlobalState } from '../util/global-state.js';
import { IterableWeakSet } from '../util/iterable-weak-set.js';
import { Container, type Provider } from './container.js';
import { isBindable, setBoundApplication } from './instance-binding.js';
import { EventLogger } from './logging/event-logger.js';
import { parsePolicyToken } from './policy-token.js';
import { isPolicyClass, PolicyRegistry } from './policy.registry.js';
import { ApplicationPolicyResolver } from './resolvers/application-policy-resolver.js';
import {
  DEFAULT_CONFIG,
  FEATURE_CONFIG,
  type FeatureConfig,
  isConfigProvider,
  RETRY_CONFIG,
  type RetryConfig,
} from './retry-module.options.js';

const statesByContainer = getGlobalState('states-by-container', () => new WeakMap<object, ApplicationState>());
/** Held weakly, because test suites often do not close their modules. */
const allStates = getGlobalState('application-states', () => new IterableWeakSet<ApplicationState>());

/**
 * The library's state in one application. It depends on nothing that the user supplies, so that a `forRootAsync`
 * factory can use decorated services without blocking start-up.
 */
export class ApplicationState {
  readonly runtime = new Runtime();
  readonly registry = new PolicyRegistry(this);
  private readonly logger = new EventLogger();
  readonly container: Container;
  /** The resolvers of decorated methods and of `RetryService.policy()`, keyed by the object that requested each. */
  readonly callSiteResolvers = new Map<unknown, PolicyResolver>();
  /** The state of `backoffRetry({ ... })` operators, by their `name` option. */
  readonly inlineOperatorResolvers = new Map<string, PolicyResolver>();
  /** The resolvers of `backoffRetry('name')` operators. */
  readonly namedOperatorResolvers = new Map<string, PolicyResolver>();
  hasStarted = false;
  private readonly stopLogging = this.runtime.subscribe(this.logger.log);
  private isOpen = true;
  private providedConfig: RetryConfig | undefined;

  private constructor(modules: ModulesContainer) {
    this.container = new Container(modules, {
      shouldReport: (type) => type === RetryPolicy || isPolicyClass(type),
      handleInstance: (instance, provider) => this.handleInstance(instance, provider),
    });
  }

  static getOrCreate(modules: ModulesContainer): ApplicationState {
    let application = statesByContainer.get(modules);
    if (!application) {
      statesByContainer.set(modules, (application = new ApplicationState(modules)));
      allStates.add(application);
      application.container.scan();
    }
    return application;
  }

  static getOpenApplications(): ApplicationState[] {
    return allStates.toArray().filter(({ isOpen }) => isOpen);
  }

  get config(): RetryConfig {
    return this.providedConfig ?? DEFAULT_CONFIG;
  }

  get isConfigured(): boolean {
    return this.providedConfig !== undefined || !this.hasModule;
  }

  /** Whether the application imports `RetryModule.forRoot()` or `forRootAsync()`. */
  get hasModule(): boolean {
    return this.container.getProviders(RETRY_CONFIG).length > 0;
  }

  /** The resolvers of every policy and call site of the application. */
  get resolvers(): PolicyResolver[] {
    return [
      ...this.registry.resolvers,
      ...this.callSiteResolvers.values(),
      ...this.inlineOperatorResolvers.values(),
      ...this.namedOperatorResolvers.values(),
    ];
  }

  getStats(): PolicyStats[] {
    return collectStats(this.resolvers);
  }

  /** Makes a policy, or an instance with decorated methods, use this application's defaults and runtime. */
  bindInstance(instance: object): void {
    const root = isPolicy(instance) && findRootResolver(instance[RESOLVER]);
    if (root && (root.delegate as ApplicationPolicyResolver | undefined)?.application !== this) {
      root.delegate = new ApplicationPolicyResolver(root.options, this, instance);
    }
    if (isBindable(instance)) setBoundApplication(instance, this);
  }

  /** Creates the resolver of a new policy of this application. */
  createResolver(options: ParsedOptions): RootPolicyResolver {
    const root = new RootPolicyResolver(options);
    root.delegate = new ApplicationPolicyResolver(options, this);
    return root;
  }

  assertSingleRoot(): void {
    if (this.container.getProviders(RETRY_CONFIG).length <= 1) return;
    throw new RetryConfigError(
      'RetryModule.forRoot() is called twice. The module is global: call it in the root module only.',
    );
  }

  close(): void {
    this.isOpen = false;
    this.logger.flush();
  }

  private handleInstance(instance: unknown, provider: Provider | undefined): void {
    if (typeof instance !== 'object' || instance === null) return;
    if (provider && isConfigProvider(provider)) return this.applyConfig(instance as RetryConfig);
    if (provider?.token === FEATURE_CONFIG) return this.registry.addNamedPolicies((instance as FeatureConfig).policies);
    try {
      this.bindInstance(instance);
      if (provider && isPolicy(instance)) this.registerPolicy(instance, provider);
    } catch {
      // A proxy that throws on access outside a request is not a policy and has no decorated methods.
    }
  }

  private registerPolicy(policy: RetryPolicy, provider: Provider): void {
    const name = parsePolicyToken(provider.token);
    const resolver = policy[RESOLVER];
    if (name === undefined) return this.registry.addProvidedPolicy(provider, policy);
    // The library's own value for a policy token only refers to the name. A policy with its own state is an override.
    if (!isRootResolver(resolver) || this.registry.hasOverride(name)) return;
    resolver.delegate = new ApplicationPolicyResolver({ ...resolver.options, name }, this, policy);
    this.registry.addOverride(name, resolver);
  }

  private applyConfig(config: RetryConfig): void {
    if (this.providedConfig) return;
    this.providedConfig = config;
    this.registry.addNamedPolicies(config.policies);
    if (!config.logging) this.stopLogging();
  }
}

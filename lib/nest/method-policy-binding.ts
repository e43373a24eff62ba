import { RetryConfigError } from '../core/errors.js';
import { isRecord } from '../core/options/parse-fields.js';
import { parseOptions } from '../core/options/parse-options.js';
import type { CallSiteOptions, RetryOptions } from '../core/options/retry-options.js';
import type { ParsedOptions } from '../core/options/resolved-options.js';
import { DerivedPolicyResolver, RootPolicyResolver, type PolicyResolver } from '../core/policy/policy-resolver.js';
import type { ResolvedPolicy } from '../core/policy/resolved-policy.js';
import { isPolicy, type RetryPolicy, RESOLVER } from '../core/policy/retry-policy.js';
import { collaborators } from './collaborators.js';
import { getBoundApplication, setBoundApplication, isBindable } from './instance-binding.js';
import { getReferenceName, type PolicyReference } from './policy.registry.js';
import { ApplicationState } from './application-state.js';
import { ReferenceResolver } from './resolvers/reference-resolver.js';
import { runAsCaller } from './resolvers/startup-caller.js';

/** A registered name, a provider's class, or a policy itself. */
export type PolicySelector = PolicyReference | RetryPolicy;

/** A policy, inline options, or a policy's state with some options overridden. */
export type RetryableOptions =
  PolicySelector | (RetryOptions & { policy?: never }) | (CallSiteOptions & { policy: PolicySelector });

/** Nest injects properties two microtasks after the constructor, and builds its first providers within a few more. */
const MICROTASKS_UNTIL_INJECTED = 50;

function parseSelector(selector: unknown, errorPrefix: string): PolicySelector {
  if (typeof selector === 'string') return selector.trim();
  if (typeof selector === 'function' || isPolicy(selector)) return selector;
  throw new RetryConfigError(
    `${errorPrefix}: policy must be a name, a RetryPolicy class or a RetryPolicy. A class is undefined in a circular import.`,
  );
}

/** Binds the options of one decorated method to a policy in each application. */
export class MethodPolicyBinding {
  private readonly selector: PolicySelector | undefined;
  readonly options: ParsedOptions;
  private standaloneResolver: PolicyResolver | undefined;
  /** One entry is enough, because nearly every process has one application. */
  private cache: { application: unknown; resolver: PolicyResolver } | undefined;

  constructor(
    readonly label: string,
    input: unknown,
  ) {
    const fields = isRecord(input) && !isPolicy(input) ? input : { policy: input };
    const { policy, ...options } = fields;
    this.selector = 'policy' in fields ? parseSelector(policy, label) : undefined;
    this.options = parseOptions(options, this.selector === undefined ? 'policy' : 'override', label);
  }

  /** Returns the resolver for one call of the method on `instance`. */
  getResolver(instance: object): PolicyResolver {
    const { cache } = this;
    return cache && cache.application === getBoundApplication(instance)
      ? cache.resolver
      : this.createInstanceResolver(instance);
  }

  getResolverInApplication(application: ApplicationState): PolicyResolver {
    return application.callSiteResolvers.getOrInsertComputed(this, () => this.createResolver(application));
  }

  private get needsApplication(): boolean {
    return this.selector !== undefined && !isPolicy(this.selector);
  }

  /** Whether the method can run on an instance that is in no application. */
  private get canRunStandalone(): boolean {
    return !this.needsApplication || this.getFallbackOptions() !== undefined;
  }

  private getFallbackOptions(): ParsedOptions | undefined {
    return collaborators.fallbackPolicies.getOptions(getReferenceName(this.selector as PolicyReference));
  }

  private createResolver(application?: ApplicationState): PolicyResolver {
    const { selector, options, label } = this;
    if (selector === undefined) {
      const namedOptions = { name: label, ...options };
      return application?.createResolver(namedOptions) ?? new RootPolicyResolver(namedOptions);
    }
    let base: PolicyResolver;
    if (isPolicy(selector)) base = selector[RESOLVER];
    else if (application) base = new ReferenceResolver(selector, application, label);
    else base = new RootPolicyResolver(this.getFallbackOptions()!);
    return Object.keys(options).length > 0 ? new DerivedPolicyResolver(base, options) : base;
  }

  private createInstanceResolver(instance: object): PolicyResolver {
    const getCurrent = (): ResolvedPolicy | undefined => {
      if (this.mustWaitForBinding(instance)) return undefined;
      const resolver = this.selectResolver(instance);
      const policy = runAsCaller(instance, () => resolver.current);
      if (policy) this.cacheResolver(instance, resolver);
      return policy;
    };
    return {
      get current() {
        return getCurrent();
      },
      resolve: async () => {
        // Counts microtasks, because a timer would never fire under fake timers.
        let remainingMicrotasks = this.mustWaitForBinding(instance) ? MICROTASKS_UNTIL_INJECTED : 0;
        while (remainingMicrotasks-- > 0 && !getBoundApplication(instance)) await Promise.resolve();
        return runAsCaller(instance, () => this.selectResolver(instance).resolve());
      },
    };
  }

  /** Whether Nest may be about to bind `instance` to an application. */
  private mustWaitForBinding(instance: object): boolean {
    const application = getBoundApplication(instance);
    if (application || (application === null && this.canRunStandalone)) return false;
    const containers = ApplicationState.getOpenApplications().map(({ container }) => container);
    for (const container of containers) container.scan();
    if (getBoundApplication(instance)) return false;
    return (
      !this.canRunStandalone ||
      containers.some((container) => container.isStarting || container.hasClass(instance.constructor))
    );
  }

  private selectResolver(instance: object): PolicyResolver {
    const application = getBoundApplication(instance) as ApplicationState | null | undefined;
    if (application) return this.getResolverInApplication(application);
    if (this.needsApplication && !(application === null && this.canRunStandalone)) {
      // A factory is calling an instance that it has created and not yet returned.
      const starting = ApplicationState.getOpenApplications().filter(({ container }) => container.isStarting);
      if (starting.length === 1) return this.getResolverInApplication(starting[0]!);
      if (!this.canRunStandalone) throw this.createNoApplicationError();
    }
    if (isBindable(instance)) setBoundApplication(instance, null);
    return (this.standaloneResolver ??= this.createResolver());
  }

  /** Caches `resolver` only once its result no longer depends on the caller or on `collaborators`. */
  private cacheResolver(instance: object, resolver: PolicyResolver): void {
    const application = getBoundApplication(instance) as ApplicationState | null | undefined;
    const isFinal = application ? application.isConfigured : application === null && !this.needsApplication;
    if (isFinal) this.cache = { application, resolver };
  }

  private createNoApplicationError(): RetryConfigError {
    const name = getReferenceName(this.selector as PolicyReference);
    return new RetryConfigError(
      `${this.label} uses the retry policy "${name}", but its instance is in no Nest application. Make it a provider ` +
        'and import RetryModule.forRoot(), or use inline options. In a unit test, call configureRetryForTests() from ' +
        "'nestjs-safe-retry/testing'.",
    );
  }
}

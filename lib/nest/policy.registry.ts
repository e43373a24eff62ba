import type { Abstract } from '@nestjs/common';
import { RetryConfigError } from '../core/errors.js';
import type { ParsedOptions } from '../core/options/resolved-options.js';
import { isRootResolver, type PolicyResolver } from '../core/policy/policy-resolver.js';
import { RESOLVER, RetryPolicy } from '../core/policy/retry-policy.js';
import { getGlobalState } from '../util/global-state.js';
import { collaborators } from './collaborators.js';
import type { Provider } from './container.js';

/** A registered name, or a provider's class. */
export type PolicyReference = string | Abstract<RetryPolicy>;

interface RegistryOwner {
  readonly isConfigured: boolean;
  readonly hasModule: boolean;
  createResolver(options: ParsedOptions): PolicyResolver;
}

/** The ESM and CommonJS builds each have their own `RetryPolicy` class. */
const policyBaseClasses = getGlobalState('policy-base-classes', () => new Set<object>()).add(RetryPolicy);

/** Whether `type` is a subclass of `RetryPolicy`. */
export function isPolicyClass(type: object | null): boolean {
  return policyBaseClasses.values().some((base) => Object.prototype.isPrototypeOf.call(base, type!));
}

export function getReferenceName(reference: PolicyReference): string {
  return typeof reference === 'string' ? reference : reference.name;
}

/** Lists the valid choices in an error message. */
export function formatNames(names: Iterable<string>): string {
  return [...new Set(names)].map((name) => `"${name}"`).join(', ') || '(none)';
}

/** A policy that shares another's state is not registered under that policy's name. */
function getRegisteredName(resolver: PolicyResolver): string | undefined {
  return isRootResolver(resolver) ? resolver.options.name : undefined;
}

/** The policies of one application that can be looked up by name or by class. */
export class PolicyRegistry {
  /** Keyed by options, so that a module whose providers are reported twice registers its policies once. */
  private readonly namedPolicies = new Map<ParsedOptions, PolicyResolver>();
  private readonly providedPolicies = new Map<Provider, RetryPolicy>();
  /** Policies that the user provides under a policy token. Each replaces the policy that is registered with its name. */
  private readonly overrides = new Map<string, PolicyResolver>();
  private readonly fallbackPolicies = new Map<string, PolicyResolver>();

  constructor(private readonly application: RegistryOwner) {}

  get resolvers(): PolicyResolver[] {
    const provided = this.providedPolicies.values().map((policy) => policy[RESOLVER]);
    const named = this.namedPolicies.values().filter((resolver) => !this.overrides.has(getRegisteredName(resolver)!));
    return [...new Set([...named, ...provided, ...this.overrides.values()])];
  }

  get names(): string[] {
    const names = this.resolvers.flatMap((resolver) => getRegisteredName(resolver) ?? []);
    return [...new Set([...names, ...this.overrides.keys()])];
  }

  addNamedPolicies(policies: ReadonlyMap<string, ParsedOptions>): void {
    for (const options of policies.values()) {
      this.namedPolicies.getOrInsertComputed(options, () => this.application.createResolver(options));
    }
  }

  addOverride(name: string, resolver: PolicyResolver): void {
    this.overrides.set(name, resolver);
  }

  hasOverride(name: string): boolean {
    return this.overrides.has(name);
  }

  addProvidedPolicy(provider: Provider, policy: RetryPolicy): void {
    this.providedPolicies.set(provider, policy);
  }

  find(reference: PolicyReference): PolicyResolver | undefined {
    if (typeof reference !== 'string') return this.findByClass(reference)?.[RESOLVER];
    if (this.overrides.has(reference)) return this.overrides.get(reference);
    const [resolver, duplicate] = this.resolvers.filter((candidate) => getRegisteredName(candidate) === reference);
    if (!duplicate) return resolver;
    throw new RetryConfigError(
      `Two retry policies are named "${reference}". Rename one, or, if a policy class is in the providers of two ` +
        'modules, list it in one and export it.',
    );
  }

  assertUniqueNames(): void {
    for (const name of this.names) this.find(name);
  }

  /** Throws an error that names the fix. If there are fallback options, returns a policy with those instead. */
  handleUnknownPolicy(reference: PolicyReference, errorPrefix: string): PolicyResolver {
    const name = getReferenceName(reference);
    const options = collaborators.fallbackPolicies.getOptions(
      name,
      this.application.hasModule ? this.names : undefined,
    );
    if (options) return this.fallbackPolicies.getOrInsertComputed(name, () => this.application.createResolver(options));
    const fix =
      typeof reference === 'string'
        ? `Add it to the policies of RetryModule.forRoot() or forFeature(), or use one of: ${formatNames(this.names)}.`
        : `List ${name} in the providers of a module, with the default scope. An override must be a RetryPolicy too.`;
    const cycleNote = this.application.isConfigured
      ? ''
      : ' What forRootAsync() itself depends on can only use inline options.';
    throw new RetryConfigError(
      `${errorPrefix} uses the retry policy "${name}", which this application lacks. ${fix}${cycleNote}`,
    );
  }

  private findByClass(type: Abstract<RetryPolicy>): RetryPolicy | undefined {
    return (
      this.providedPolicies.entries().find(([{ token }]) => token === type)?.[1] ??
      this.providedPolicies.values().find((policy) => policy.constructor === type)
    );
  }
}

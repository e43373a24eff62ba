import type { PolicyResolver } from '../../core/policy/policy-resolver.js';
import type { ResolvedPolicy } from '../../core/policy/resolved-policy.js';
import type { Provider } from '../container.js';
import { getBoundApplication, isBindable } from '../instance-binding.js';
import { isPolicyClass, type PolicyReference, type PolicyRegistry } from '../policy.registry.js';
import { FEATURE_CONFIG, isConfigProvider } from '../retry-module.options.js';
import type { PolicyContext } from './application-policy-resolver.js';
import { getStartupCaller, runAsCaller } from './startup-caller.js';

/** Looks up a policy by name or class on first use, and waits while a provider that may supply it is being built. */
export class ReferenceResolver implements PolicyResolver {
  private target: PolicyResolver | undefined = undefined;
  private isFinal = false;

  /** `defaultCaller` is the provider instance that holds the reference, for calls whose caller is not known. */
  constructor(
    private readonly reference: PolicyReference,
    private readonly application: PolicyContext & { readonly registry: PolicyRegistry },
    private readonly errorPrefix: string,
    private readonly defaultCaller?: object,
  ) {}

  get current(): ResolvedPolicy | undefined {
    return this.isFinal ? this.target!.current : this.resolveSynchronously();
  }

  async resolve(): Promise<ResolvedPolicy> {
    const { caller } = this;
    while (!this.findTarget(caller)) {
      await this.application.container.waitForNextProvider(caller, this.createProviderFilter(caller));
    }
    return runAsCaller(caller, () => this.target!.resolve());
  }

  private get caller(): object | undefined {
    return getStartupCaller() ?? this.defaultCaller;
  }

  private resolveSynchronously(): ResolvedPolicy | undefined {
    const { caller } = this;
    const policy = runAsCaller(caller, () => this.findTarget(caller)?.current);
    this.isFinal = policy !== undefined && this.application.isConfigured;
    return policy;
  }

  /** Returns undefined if the policy may still be registered, and throws if it cannot. */
  private findTarget(caller: object | undefined): PolicyResolver | undefined {
    const { registry, container } = this.application;
    if ((this.target ??= registry.find(this.reference))) return this.target;
    container.scan();
    if ((this.target = registry.find(this.reference))) return this.target;
    if (container.canWaitForProvider(caller, this.createProviderFilter(caller))) return undefined;
    return (this.target = registry.handleUnknownPolicy(this.reference, this.errorPrefix));
  }

  /** Selects the providers that may supply the policy. */
  private createProviderFilter(caller: object | undefined): (provider: Provider) => boolean {
    // A caller that the container did not create is inside an unknown factory, so it cannot wait for factories.
    const canWaitForAny = !caller || !isBindable(caller) || getBoundApplication(caller) === this.application;
    return (provider) =>
      canWaitForAny ||
      isConfigProvider(provider) ||
      provider.token === FEATURE_CONFIG ||
      isPolicyClass(provider.metatype);
  }
}

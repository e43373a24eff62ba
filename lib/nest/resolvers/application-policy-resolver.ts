import type { ParsedOptions } from '../../core/options/resolved-options.js';
import type { PolicyResolver } from '../../core/policy/policy-resolver.js';
import { ResolvedPolicy } from '../../core/policy/resolved-policy.js';
import type { Runtime } from '../../core/runtime/runtime.js';
import type { Container } from '../container.js';
import { isConfigProvider, type RetryConfig } from '../retry-module.options.js';
import { getStartupCaller } from './startup-caller.js';

/** The part of an application's state that its policies are resolved from. */
export interface PolicyContext {
  readonly container: Container;
  readonly runtime: Runtime;
  readonly config: RetryConfig;
  /** False until the `forRootAsync` factory has returned. */
  readonly isConfigured: boolean;
}

/** Resolves `options` with the defaults and the runtime of an application, and waits for `forRootAsync` if it can. */
export class ApplicationPolicyResolver implements PolicyResolver {
  private policy: ResolvedPolicy | undefined = undefined;

  /** `defaultCaller` is the policy's own provider instance, for calls whose caller is not known. */
  constructor(
    private readonly options: ParsedOptions,
    readonly application: PolicyContext,
    private readonly defaultCaller?: object,
  ) {}

  get current(): ResolvedPolicy | undefined {
    return this.policy ?? (this.mustWait(this.caller) ? undefined : this.createPolicy());
  }

  async resolve(): Promise<ResolvedPolicy> {
    const { caller } = this;
    if (this.mustWait(caller)) await this.application.container.waitForNextProvider(caller, isConfigProvider);
    return this.policy ?? this.createPolicy();
  }

  private get caller(): object | undefined {
    return getStartupCaller() ?? this.defaultCaller;
  }

  private mustWait(caller: object | undefined): boolean {
    return !this.application.isConfigured && this.application.container.canWaitForProvider(caller, isConfigProvider);
  }

  /** A dependency of the `forRootAsync` factory gets the built-in defaults, so that result is not cached. */
  private createPolicy(): ResolvedPolicy {
    const { config, runtime, isConfigured } = this.application;
    const policy = ResolvedPolicy.create(this.options, config.defaults, runtime);
    if (isConfigured) this.policy = policy;
    return policy;
  }
}

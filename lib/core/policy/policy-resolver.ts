import type { ParsedOptions } from '../options/resolved-options.js';
import { ResolvedPolicy } from './resolved-policy.js';

/** Supplies a `ResolvedPolicy`. Entry points read `current`, and call `resolve()` only while it is undefined. */
export interface PolicyResolver {
  /** Undefined only while the policy cannot be resolved synchronously. Reading it may throw a `RetryConfigError`. */
  readonly current: ResolvedPolicy | undefined;
  resolve(): Promise<ResolvedPolicy>;
}

/** Resolves a policy that has its own state. It does so on first use, because a `delegate` may be set until then. */
export class RootPolicyResolver implements PolicyResolver {
  /** Resolves `options` in place of this resolver, with other defaults and another runtime. */
  delegate: PolicyResolver | undefined = undefined;
  private standalonePolicy: ResolvedPolicy | undefined = undefined;

  constructor(readonly options: ParsedOptions) {}

  get current(): ResolvedPolicy | undefined {
    return this.delegate ? this.delegate.current : (this.standalonePolicy ??= ResolvedPolicy.create(this.options));
  }

  async resolve(): Promise<ResolvedPolicy> {
    return this.current ?? this.delegate!.resolve();
  }
}

/** Resolves a policy that shares the state of `base` and overrides some of its options. */
export class DerivedPolicyResolver implements PolicyResolver {
  private basePolicy: ResolvedPolicy | undefined = undefined;
  private derivedPolicy: ResolvedPolicy | undefined = undefined;

  constructor(
    readonly base: PolicyResolver,
    private readonly overrides: ParsedOptions,
  ) {}

  get current(): ResolvedPolicy | undefined {
    const basePolicy = this.base.current;
    return basePolicy && this.derivePolicy(basePolicy);
  }

  async resolve(): Promise<ResolvedPolicy> {
    return this.derivePolicy(await this.base.resolve());
  }

  private derivePolicy(basePolicy: ResolvedPolicy): ResolvedPolicy {
    if (basePolicy !== this.basePolicy) {
      this.derivedPolicy = basePolicy.withOptions(this.overrides);
      this.basePolicy = basePolicy;
    }
    return this.derivedPolicy!;
  }
}

/** Tests the shape, because the ESM and CommonJS builds each have their own classes. */
export function isRootResolver(resolver: PolicyResolver): resolver is RootPolicyResolver {
  return 'delegate' in resolver;
}

/** Returns the root that `resolver` is or derives from, or undefined if it derives from another kind of resolver. */
export function findRootResolver(resolver: PolicyResolver): RootPolicyResolver | undefined {
  if ('base' in resolver) return findRootResolver(resolver.base as PolicyResolver);
  return isRootResolver(resolver) ? resolver : undefined;
}

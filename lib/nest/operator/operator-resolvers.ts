import { RetryConfigError } from '../../core/errors.js';
import { LIMITER_NAMES } from '../../core/limiters/create-limiters.js';
import type { ParsedOptions } from '../../core/options/resolved-options.js';
import { DerivedPolicyResolver, type PolicyResolver, RootPolicyResolver } from '../../core/policy/policy-resolver.js';
import type { ResolvedPolicy } from '../../core/policy/resolved-policy.js';
import type { ApplicationState } from '../application-state.js';
import { collaborators } from '../collaborators.js';
import { ReferenceResolver } from '../resolvers/reference-resolver.js';
import { findOperatorApplication } from './operator-applications.js';

export const OPERATOR_NAME = 'backoffRetry';
const MAX_INLINE_NAMES = 500;
const INJECT_ADVICE = 'Inject the policy with @InjectRetryPolicy(), and pass it to backoffRetry().';

/** Unnamed operators call unrelated dependencies, so they must not share a breaker or a limit from the defaults. */
const UNNAMED_OPTIONS: ParsedOptions = {
  name: OPERATOR_NAME,
  ...Object.fromEntries(LIMITER_NAMES.map((name) => [name, false])),
};

/**
 * Selects the application at each subscription, because an operator may be created earlier or outlive it. It never
 * waits for start-up: the subscriber is unknown, and may be a dependency of the provider that it would wait for.
 */
abstract class OperatorResolver implements PolicyResolver {
  abstract readonly current: ResolvedPolicy;

  resolve(): Promise<ResolvedPolicy> {
    return Promise.try(() => this.current);
  }
}

/** An operator is often created for each request, so its state is kept in the application, under its `name`. */
function getInlineState(application: ApplicationState, name: string | undefined): PolicyResolver {
  const { inlineOperatorResolvers: resolvers } = application;
  const hasOwnState = name !== undefined && (resolvers.has(name) || resolvers.size < MAX_INLINE_NAMES);
  const key = hasOwnState ? name : OPERATOR_NAME;
  return resolvers.getOrInsertComputed(key, () =>
    application.createResolver(key === OPERATOR_NAME ? UNNAMED_OPTIONS : { name }),
  );
}

/** Resolves `backoffRetry({ ... })`. Without exactly one configured application, it has no shared state. */
export class InlineOperatorResolver extends OperatorResolver {
  private standaloneResolver: PolicyResolver | undefined;
  /** Keyed weakly, because an operator in a module-level constant must not keep an application alive. */
  private resolvers: WeakMap<ApplicationState, PolicyResolver> | undefined;

  constructor(private readonly options: ParsedOptions) {
    super();
  }

  get current(): ResolvedPolicy {
    const application = findOperatorApplication();
    if (typeof application === 'string' || !application.isConfigured) {
      this.standaloneResolver ??= new RootPolicyResolver({ name: OPERATOR_NAME, budget: false, ...this.options });
      return this.standaloneResolver.current!;
    }
    return (this.resolvers ??= new WeakMap()).getOrInsertComputed(
      application,
      () => new DerivedPolicyResolver(getInlineState(application, this.options.name), this.options),
    ).current!;
  }
}

/** Resolves `backoffRetry('name')`. */
export class NamedOperatorResolver extends OperatorResolver {
  constructor(private readonly name: string) {
    super();
  }

  get current(): ResolvedPolicy {
    const application = findOperatorApplication();
    if (application === 'none') return this.resolveWithoutApplication();
    if (application === 'several') {
      throw this.createError(`several applications are open. ${INJECT_ADVICE} In tests, close each application.`);
    }
    const { namedOperatorResolvers: resolvers } = application;
    const resolver = resolvers.get(this.name) ?? new ReferenceResolver(this.name, application, `${OPERATOR_NAME}()`);
    const policy = resolver.current;
    if (!policy) throw this.createError(`the application is still building its providers. ${INJECT_ADVICE}`);
    resolvers.set(this.name, resolver);
    return policy;
  }

  private resolveWithoutApplication(): ResolvedPolicy {
    const options = collaborators.fallbackPolicies.getOptions(this.name);
    if (options) return new RootPolicyResolver(options).current!;
    throw this.createError(
      'no open application imports RetryModule.forRoot(). Import it, or pass a RetryPolicy. In a unit test, call ' +
        "configureRetryForTests() from 'nestjs-safe-retry/testing'.",
    );
  }

  private createError(cause: string): RetryConfigError {
    return new RetryConfigError(`${OPERATOR_NAME}() cannot look up the retry policy "${this.name}", because ${cause}`);
  }
}

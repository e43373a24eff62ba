import type { MonoTypeOperatorFunction } from 'rxjs';
import { parseField } from '../../core/options/parse-fields.js';
import { parseOptions } from '../../core/options/parse-options.js';
import type { CallSiteOptions } from '../../core/options/retry-options.js';
import { nameSchema } from '../../core/options/schemas.js';
import { getSignalOption } from '../../core/options/signal-option.js';
import type { PolicyResolver } from '../../core/policy/policy-resolver.js';
import { type CallOptions, getResolver, isPolicy, type RetryPolicy } from '../../core/policy/retry-policy.js';
import { createRetryOperator } from '../../rxjs/retry-operator.js';
import { InlineOperatorResolver, NamedOperatorResolver, OPERATOR_NAME } from './operator-resolvers.js';

const resolverWithoutOptions = new InlineOperatorResolver({});

function selectResolver(policy: RetryPolicy | string | CallSiteOptions | undefined): PolicyResolver {
  if (policy === undefined) return resolverWithoutOptions;
  if (typeof policy === 'string')
    return new NamedOperatorResolver(parseField(nameSchema, policy, OPERATOR_NAME, 'name'));
  if (typeof policy !== 'object' || isPolicy(policy)) return getResolver(policy, OPERATOR_NAME);
  const resolver = new InlineOperatorResolver(parseOptions(policy, 'operator', OPERATOR_NAME));
  // Reports an option that conflicts with the defaults where the operator is written.
  void resolver.current;
  return resolver;
}

/**
 * Subscribes again after a retryable failure. The source must be cold: wrap a promise in `defer`, or each attempt sees
 * the same failure. `policy` is a policy, a registered name or inline options. A name and inline options use the
 * policies, defaults, directives, events and shutdown of the open application, if there is exactly one.
 */
export function backoffRetry<T>(
  policy?: RetryPolicy | string | CallSiteOptions,
  options?: CallOptions,
): MonoTypeOperatorFunction<T> {
  return createRetryOperator(
    selectResolver(policy),
    getSignalOption(options, OPERATOR_NAME),
    options?.partition,
    options?.cost,
  );
}

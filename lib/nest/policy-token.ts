import { Inject } from '@nestjs/common';
import { RetryConfigError } from '../core/errors.js';
import { parseField } from '../core/options/parse-fields.js';
import { nameSchema } from '../core/options/schemas.js';
import { getGlobalState } from '../util/global-state.js';

const TOKEN_PREFIX = 'RetryPolicy:';
const MAX_POLICY_TOKENS = 1000;

/** Every name that a token was requested for. An application provides them all, because Nest needs its tokens early. */
const requestedNames = getGlobalState('policy-token-names', () => new Set<string>());
const registeredNames = getGlobalState('registered-policy-names', () => new Set<string>());

function requestToken(input: string, errorPrefix: string): string {
  const name = parseField(nameSchema, input, errorPrefix, 'name');
  if (requestedNames.size >= MAX_POLICY_TOKENS && !requestedNames.has(name)) {
    throw new RetryConfigError(
      `${errorPrefix}: the limit of ${MAX_POLICY_TOKENS} policy tokens is reached. For a name that is computed at run ` +
        'time, use RetryService.policy(name).',
    );
  }
  requestedNames.add(name);
  return TOKEN_PREFIX + name;
}

/** The injection token of the policy that is registered as `name`, for `inject` lists and `overrideProvider()`. */
export function getRetryPolicyToken(name: string): string {
  return requestToken(name, 'getRetryPolicyToken()');
}

/** Injects the `RetryPolicy` that is registered as `name`. An unknown name stops start-up. */
export function InjectRetryPolicy(name: string): PropertyDecorator & ParameterDecorator {
  return Inject(requestToken(name, '@InjectRetryPolicy()'));
}

/** Makes `app.get(getRetryPolicyToken(name))` work for registered `names` that no class injects. */
export function addRegisteredPolicyNames(names: Iterable<string>): void {
  for (const name of names) registeredNames.add(name);
}

/** Returns every policy token that an application must provide. */
export function getPolicyTokens(): string[] {
  return [...requestedNames.union(registeredNames)].map((name) => TOKEN_PREFIX + name);
}

/** Returns the policy name in `token`, or undefined if it is not a policy token. */
export function parsePolicyToken(token: unknown): string | undefined {
  return typeof token === 'string' && token.startsWith(TOKEN_PREFIX) ? token.slice(TOKEN_PREFIX.length) : undefined;
}

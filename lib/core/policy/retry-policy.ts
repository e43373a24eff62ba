import type { Attempt } from '../execution/attempt.js';
import { getSignalOption } from '../options/signal-option.js';
import { RetryConfigError } from '../errors.js';
import { parseOptions } from '../options/parse-options.js';
import type { CallSiteOptions, Numeric, PartitionKey, RetryOptions } from '../options/retry-options.js';
import { DerivedPolicyResolver, RootPolicyResolver, type PolicyResolver } from './policy-resolver.js';
import type { ResolvedPolicy } from './resolved-policy.js';
import type { CallRequest } from '../execution/driver.js';
import { runPromise } from '../execution/execute.js';

/** A registered symbol, so that the ESM and the CommonJS build know each other's policies. */
export const RESOLVER: unique symbol = Symbol.for('nestjs-safe-retry/resolver');

export interface CallOptions {
  /** Cancels the call, also during a delay or in a queue. Default none. */
  signal?: AbortSignal;
  /** The key under which the budget and the limiters keep this call's state. Default: one state for all. */
  partition?: PartitionKey;
  /** What each attempt counts against `rateLimit`, such as an estimate of its tokens. Default: the limit's `cost`. */
  cost?: Numeric;
}

/** How to treat one dependency. Use it as it is, or extend it as an injectable provider. */
export class RetryPolicy {
  /** @internal */
  [RESOLVER]: PolicyResolver;

  constructor(options: RetryOptions = {}) {
    const parsed = parseOptions(options, 'policy', new.target.name);
    if (new.target !== RetryPolicy && new.target.name) parsed.name ??= new.target.name;
    this[RESOLVER] = new RootPolicyResolver(parsed);
  }

  /** Runs `operation` until it succeeds or the policy gives up, and then rejects with the last error itself. */
  execute<T>(operation: (attempt: Attempt) => T | PromiseLike<T>, options?: CallOptions): Promise<T> {
    try {
      if (typeof operation !== 'function') {
        throw new RetryConfigError('execute needs a function that starts the work, such as () => client.get().');
      }
      const signal = options && getSignalOption(options, 'execute');
      const request = { operation, signal, self: undefined, args: undefined, cost: options?.cost };
      const policy = this[RESOLVER].current;
      return policy
        ? runPromise(policy, request, options?.partition)
        : runAfterResolution(this[RESOLVER].resolve(), request, options?.partition);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** A policy with the same state (budget, breaker and so on) and other options. */
  with(options: CallSiteOptions): RetryPolicy {
    return createPolicyFromResolver(
      new DerivedPolicyResolver(this[RESOLVER], parseOptions(options, 'override', 'RetryPolicy.with()')),
    );
  }
}

/** Not a closure in `execute`, which every call would pay for. */
async function runAfterResolution<T>(
  policy: Promise<ResolvedPolicy>,
  request: CallRequest<T | PromiseLike<T>>,
  partition: unknown,
): Promise<T> {
  return runPromise(await policy, request, partition);
}

export function createPolicyFromResolver(resolver: PolicyResolver): RetryPolicy {
  const policy = new RetryPolicy();
  policy[RESOLVER] = resolver;
  return policy;
}

/** Tests for an own property, because an auto-mock has a value for every key. */
export function isPolicy(value: unknown): value is RetryPolicy {
  return typeof value === 'object' && value !== null && Object.hasOwn(value, RESOLVER);
}

/** Returns the resolver of `policy`, or throws if it is not a `RetryPolicy`. */
export function getResolver(policy: unknown, errorPrefix: string): PolicyResolver {
  if (isPolicy(policy)) return policy[RESOLVER];
  throw new RetryConfigError(
    `${errorPrefix} needs a RetryPolicy: inject one, use RetryService.policy(name), or create one.`,
  );
}

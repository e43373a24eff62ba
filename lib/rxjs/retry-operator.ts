import { type MonoTypeOperatorFunction, Observable, type Subscriber } from 'rxjs';
import type { PolicyResolver } from '../core/policy/policy-resolver.js';
import type { ResolvedPolicy } from '../core/policy/resolved-policy.js';
import { runStream } from './run-stream.js';
import { startWhenResolved } from './start-when-resolved.js';

/** Returns an operator that runs each subscription as one call under the policy that `resolver` then has. */
export function createRetryOperator<T>(
  resolver: PolicyResolver,
  signal: AbortSignal | undefined,
  partitionKey: unknown,
  cost: unknown,
): MonoTypeOperatorFunction<T> {
  return (source) => {
    const request = { operation: () => source, signal, self: undefined, args: undefined, cost };
    const start = (policy: ResolvedPolicy, subscriber: Subscriber<T>): void =>
      runStream(policy, request, subscriber, partitionKey);
    return new Observable<T>((subscriber) => startWhenResolved(resolver, subscriber, start));
  };
}

import type { Subscriber } from 'rxjs';
import type { PolicyResolver } from '../core/policy/policy-resolver.js';
import type { ResolvedPolicy } from '../core/policy/resolved-policy.js';

type Start<T> = (policy: ResolvedPolicy, subscriber: Subscriber<T>) => void;

/** Starts a subscription's call once its policy is resolved, unless the subscriber has unsubscribed by then. */
export function startWhenResolved<T>(resolver: PolicyResolver, subscriber: Subscriber<T>, start: Start<T>): void {
  if (subscriber.closed) return;
  const policy = resolver.current;
  if (policy) start(policy, subscriber);
  else startLater(resolver, subscriber, start);
}

function startLater<T>(resolver: PolicyResolver, subscriber: Subscriber<T>, start: Start<T>): void {
  resolver
    .resolve()
    .then((policy) => subscriber.closed || start(policy, subscriber))
    .catch((error: unknown) => subscriber.error(error));
}

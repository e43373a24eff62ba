import { defaultServices } from '../../lib/core/runtime/runtime-services.js';
import { RESOLVER } from '../../lib/core/policy/retry-policy.js';
import { collectStats } from '../../lib/core/policy/stats.js';

const defaultRandom = defaultServices.random;

/** Replaces the library's random source. With no argument, restores the default. `useSeededJitter` restores it too. */
export function setRandom(random: () => number = defaultRandom) {
  defaultServices.random = random;
}

/** Returns the `ResolvedPolicy` of a `RetryPolicy`, with its `options` and `state`. */
export const getResolvedPolicy = (policy): any => policy[RESOLVER].current;

/** Returns the entry that `RetryService.stats()` would report for `policy`, without a Nest application. */
export const getStats = (policy) => collectStats([policy[RESOLVER]])[0]!;

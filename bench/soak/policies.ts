import type { RetryOptions } from 'nestjs-safe-retry';

export const MAX_ATTEMPTS = 4;
export const FALLBACK_VALUE = 'fallback value';

const partitionBy = (job: { partition?: string }): string | undefined => job.partition;

/** The 1-minute timeouts never fire, so a timer that was not cleared is still pending at the leak check. */
const OPTIONS_BY_NAME = {
  timed: {
    idempotent: true,
    attemptTimeout: 250,
    totalTimeout: 500,
    feature: 'search',
    fallback: () => FALLBACK_VALUE,
  },
  hedged: { idempotent: true, attemptTimeout: '1m', hedging: { delay: 50, maxHedges: 2, maxExtraLoad: 0.2 } },
  limited: {
    partitionBy,
    attemptTimeout: 400,
    totalTimeout: '1m',
    concurrency: { limit: 20, queue: 60, maxWait: 300 },
    circuitBreaker: { minCalls: 10, window: 500, openFor: 20, failureRate: 0.8 },
    adaptiveThrottle: { window: 500 },
    shareRetryAfter: true,
    budget: { strict: true },
  },
  plain: {},
  // If a holder did not delegate its permit to its inner calls, this policy would deadlock until `maxWait`.
  reentrant: { concurrency: { limit: 60, maxWait: '1m' } },
  queued: {
    idempotent: true,
    attemptTimeout: '1m',
    resetAttemptsAfter: '1m',
    concurrency: { limit: 100, maxWait: '1m' },
    beforeRetry: () => new Promise(setImmediate),
  },
  streaming: { idleTimeout: 300, concurrency: { limit: 200, maxWait: '1m' } },
  rateLimited: { rateLimit: { limit: 500, burst: 50, maxWait: 150 } },
  tenants: { partitionBy, concurrency: 2, retryOnResult: (id: number) => id % 200 === 0 },
} satisfies Record<string, RetryOptions>;

export type PolicyName = keyof typeof OPTIONS_BY_NAME;
export const POLICIES: Record<PolicyName, RetryOptions> = OPTIONS_BY_NAME;
/** An inner call uses its parent's policy or a later one, so that no two concurrency limits wait for each other. */
export const POLICY_NAMES = Object.keys(POLICIES) as PolicyName[];

export function isIdempotent(name: PolicyName): boolean {
  return POLICIES[name].idempotent === true;
}

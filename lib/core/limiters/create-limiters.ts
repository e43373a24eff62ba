import { createOptionGroup, type OptionGroup } from '../options/option-group.js';
import {
  booleanSchema,
  createEnumSchema,
  createFiniteSchema,
  createIntegerSchema,
  createNumberSchema,
  delaySchema,
  positiveDurationSchema,
} from '../options/schemas.js';
import { AdaptiveThrottle } from './adaptive-throttle.js';
import { CircuitBreaker } from './circuit-breaker.js';
import { ConcurrencyLimiter, type ConcurrencySettings } from './concurrency-limiter.js';
import type { Limiter, LimiterContext } from './limiter.js';
import { RATE_LIMIT_OPTIONS, resolveRateLimit } from './rate-limit/rate-limit-options.js';
import { RateLimiter } from './rate-limit/rate-limiter.js';
import { SharedRetryAfter } from './shared-retry-after.js';

export interface LimiterDefinition<Parsed, Resolved> extends OptionGroup<Parsed, Resolved> {
  create(options: Resolved, context: LimiterContext): Limiter;
}

function defineLimiter<Parsed, Resolved>(
  group: OptionGroup<Parsed, Resolved>,
  create: (options: Resolved, context: LimiterContext) => Limiter,
): LimiterDefinition<Parsed, Resolved> {
  return { ...group, create };
}

/** Every limiter, by the name of its option, in the order in which an attempt acquires their permits. */
export const LIMITERS = {
  shareRetryAfter: defineLimiter<true, true>(
    { parser: booleanSchema, merge: () => true },
    (_options, { runtime }) => new SharedRetryAfter(runtime.services),
  ),
  circuitBreaker: defineLimiter(
    createOptionGroup(
      { failureRate: 0.5, minCalls: 20, window: 10_000, openFor: 10_000 },
      {
        failureRate: createNumberSchema('a number above 0 and up to 1', (value) => value > 0 && value <= 1),
        minCalls: createIntegerSchema(1),
        window: positiveDurationSchema,
        openFor: positiveDurationSchema,
      },
    ),
    (options, { runtime, policyName: policy }) =>
      new CircuitBreaker(options, runtime.services, (state) => runtime.emit({ type: 'breaker', policy, state })),
  ),
  adaptiveThrottle: defineLimiter(
    createOptionGroup({ k: 2, window: 7000 }, { k: createFiniteSchema(1), window: positiveDurationSchema }),
    (options, { runtime }) => new AdaptiveThrottle(options, runtime.services),
  ),
  concurrency: defineLimiter(
    createOptionGroup<ConcurrencySettings>(
      { limit: 10, queue: 10_000, maxWait: 60_000, releaseOn: 'end' },
      {
        limit: createIntegerSchema(1),
        queue: createIntegerSchema(0),
        maxWait: delaySchema,
        releaseOn: createEnumSchema('end', 'first-value'),
      },
      'limit',
    ),
    (options, { runtime }) => new ConcurrencyLimiter(options, runtime.services),
  ),
  // Last, so that attempts start at the permitted time and no permit is spent on an attempt that is then rejected.
  rateLimit: defineLimiter(RATE_LIMIT_OPTIONS, (limits, context) => new RateLimiter(resolveRateLimit(limits), context)),
};

type LimiterName = keyof typeof LIMITERS;
export type ResolvedLimiterOptions = { [K in LimiterName]: ReturnType<(typeof LIMITERS)[K]['merge']> | false };

export const LIMITER_NAMES = Object.keys(LIMITERS) as LimiterName[];

export function createLimiters(options: ResolvedLimiterOptions, context: LimiterContext): Limiter[] {
  return LIMITER_NAMES.filter((name) => options[name]).map((name) =>
    LIMITERS[name].create(options[name] as never, context),
  );
}

import * as v from 'valibot';
import { RetryConfigError } from '../../errors.js';
import type { Costs } from './gcra.js';
import { costSchema, type ResolvedRateLimit } from './rate-limit-options.js';

/** What a call's cost is computed from. */
export interface CostInput {
  /** The call's `cost` option, not validated yet. */
  readonly cost?: unknown;
  readonly self?: unknown;
  readonly args?: unknown[];
}

/** What one attempt pays to its rate limiter. */
export interface RatePermit {
  readonly limiter: { reportCost(permit: RatePermit, cost: unknown): void };
  readonly estimates: Costs;
  /** What has been charged so far. */
  costs: Costs;
  isReported: boolean;
  /** While the attempt is queued: the latest time at which it may start. */
  deadline: number;
}

/** The error includes `input` only if it is a number. Anything else may be one of the call's arguments. */
export function parseCost(input: unknown, errorPrefix: string, name: string): number {
  const result = v.safeParse(costSchema.schema, input);
  if (result.success) return result.output;
  const description = typeof input === 'number' ? input : `of type ${typeof input}`;
  throw new RetryConfigError(`${errorPrefix}: ${name} is ${description}. Use ${costSchema.expected}.`);
}

/** Returns the cost for each limit. Throws if a cost is invalid or above its limit, or if a `cost` function throws. */
export function computeCosts(options: ResolvedRateLimit, { cost, self, args }: CostInput, errorPrefix: string): Costs {
  return options.limits.map(({ limit, cost: estimate = 1 }, index) => {
    if (!options.isWeighted[index]) return 1;
    let input = cost;
    // `execute` and the operator have no arguments to pass to a `cost` function.
    if (input === undefined) input = typeof estimate === 'number' ? estimate : args ? estimate.apply(self, args) : 1;
    const value = parseCost(input, errorPrefix, 'cost');
    if (value <= limit) return value;
    throw new RetryConfigError(
      `${errorPrefix}: the call's cost (${value}) is above rateLimit.limit (${limit}), so it can never start.`,
    );
  });
}

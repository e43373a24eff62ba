import * as v from 'valibot';
import { RetryConfigError } from '../../errors.js';
import type { OptionGroup } from '../../options/option-group.js';
import { type Fields, isRecord, parseField, parseFields } from '../../options/parse-fields.js';
import {
  booleanSchema,
  createFiniteSchema,
  createSchema,
  createSyncCallbackSchema,
  delaySchema,
  positiveDurationSchema,
} from '../../options/schemas.js';
import type { Costs, Rate } from './gcra.js';

const MAX_LIMITS = 10;
const DEFAULT_MAX_WAIT_MS = 60_000;
/**
 * Attempts are paced as if `interval` were longer by this margin. Up to half of it absorbs late timers. The rest absorbs
 * varying latency and costs, which would otherwise put one request too many in a provider's window.
 */
const MARGIN_RATIO = 0.03;
const MAX_TOLERANCE_MS = 125;

type CostFunction = (...args: unknown[]) => unknown;

/** One validated limit. */
export interface Limit {
  readonly limit: number;
  readonly interval: number;
  readonly burst: number;
  readonly maxWait?: number;
  readonly shared: boolean;
  readonly cost?: number | CostFunction;
}

export interface ResolvedRateLimit {
  /** The shared limits come first. */
  readonly limits: readonly Limit[];
  readonly sharedCount: number;
  readonly rates: readonly Rate[];
  readonly maxWait: number;
  /** For each limit, whether a call's `cost` and `reportCost` apply to it. The others count attempts. */
  readonly isWeighted: readonly boolean[];
  /** The costs of a call that has no `cost`, unless they depend on its arguments. */
  readonly constantCosts: Costs | undefined;
}

export const costSchema = createFiniteSchema(0);
const limitSchema = createFiniteSchema(1);

const FIELDS: Fields<Limit> = {
  limit: limitSchema,
  interval: positiveDurationSchema,
  burst: createFiniteSchema(1),
  maxWait: delaySchema,
  shared: booleanSchema,
  cost: createSchema(
    'a number from 0, or a function that is not async',
    v.union([costSchema.schema, createSyncCallbackSchema<CostFunction>().schema]),
  ),
};

const shorthandSchema = createSchema(
  `a number of attempts per second, { limit, interval }, a list of up to ${MAX_LIMITS} of these, or false`,
  limitSchema.schema,
);

function parseLimit(input: unknown, errorPrefix: string, key: string): Limit {
  const fields = isRecord(input) ? input : { limit: parseField(shorthandSchema, input, errorPrefix, key) };
  const options = parseFields(FIELDS, fields, errorPrefix, `${key}.`);
  const limit = parseField(limitSchema, options.limit, errorPrefix, `${key}.limit`);
  if (typeof options.cost === 'number' && options.cost > limit) {
    throw new RetryConfigError(`${errorPrefix}: ${key}.cost (${options.cost}) is above ${key}.limit (${limit}).`);
  }
  return { interval: 1000, burst: 1, shared: false, ...options, limit };
}

function parseLimits(input: unknown, errorPrefix: string, key: string): Limit[] | false {
  if (Array.isArray(input) && input.length <= MAX_LIMITS) {
    return input.length > 0 && input.map((item, index) => parseLimit(item, errorPrefix, `${key}[${index}]`));
  }
  // `booleanSchema` would also accept 0 as false, and a limit of 0 must not mean that there is none.
  const isDisabled = input === false || (typeof input === 'string' && input.trim().toLowerCase() === 'false');
  return !isDisabled && [parseLimit(input, errorPrefix, key)];
}

function createRates(limits: readonly Limit[]): Rate[] {
  const names = limits.map(({ interval, cost }) => `${cost === undefined ? 'attempts' : 'cost'}/${interval}`);
  return limits.map(({ limit, interval, burst }, index) => {
    const marginMs = interval * MARGIN_RATIO;
    const unitMs = (interval + marginMs) / limit;
    const toleranceMs = Math.min(marginMs / 2, MAX_TOLERANCE_MS);
    const ordinal = names.slice(0, index).filter((name) => name === names[index]).length;
    return { id: `${names[index]}/${ordinal}`, unitMs, burstMs: (burst - 1) * unitMs, toleranceMs };
  });
}

function resolveLimits(parsed: readonly Limit[]): ResolvedRateLimit {
  const limits = parsed.toSorted((first, second) => Number(second.shared) - Number(first.shared));
  const maxWaits = limits.flatMap(({ maxWait }) => maxWait ?? []);
  const hasCostOption = limits.some(({ cost }) => cost !== undefined);
  const costs = limits.map(({ cost = 1 }) => cost);
  return {
    limits,
    sharedCount: limits.filter(({ shared }) => shared).length,
    rates: createRates(limits),
    maxWait: maxWaits.length > 0 ? Math.min(...maxWaits) : DEFAULT_MAX_WAIT_MS,
    isWeighted: limits.map(({ cost }) => cost !== undefined || !hasCostOption),
    constantCosts: costs.every((cost) => typeof cost === 'number') ? costs : undefined,
  };
}

const resolvedByLimits = new WeakMap<readonly Limit[], ResolvedRateLimit>();

/** Cached, so that all partitions of a policy share the result. */
export function resolveRateLimit(limits: readonly Limit[]): ResolvedRateLimit {
  return resolvedByLimits.getOrInsertComputed(limits, resolveLimits);
}

/** A policy's `rateLimit` replaces the inherited one, because a `limit` has no meaning without its own `interval`. */
export const RATE_LIMIT_OPTIONS: OptionGroup<readonly Limit[], readonly Limit[]> = {
  parser: parseLimits,
  merge: (_inherited, limits) => limits,
};

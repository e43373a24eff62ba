import { RetryConfigError } from '../errors.js';
import { LIMITER_NAMES, LIMITERS } from '../limiters/create-limiters.js';
import type { Priority } from '../priority.js';
import type { BackoffOptions } from '../retry/backoff.js';
import { HEDGING_OPTIONS } from '../retry/hedging.js';
import { BUDGET_OPTIONS } from '../retry/retry-budget.js';
import type { Matcher } from './matchers.js';
import type { OptionGroup } from './option-group.js';
import type { RetryOptions } from './retry-options.js';

/** The options that have settings of their own. */
export const OPTION_GROUPS = { hedging: HEDGING_OPTIONS, budget: BUDGET_OPTIONS, ...LIMITERS };
type OptionGroups = typeof OPTION_GROUPS;
type GroupName = keyof OptionGroups;
export const GROUP_NAMES = Object.keys(OPTION_GROUPS) as GroupName[];

type Callbacks = Pick<
  RetryOptions,
  'backoff' | 'retryOnResult' | 'beforeRetry' | 'onRetry' | 'onGiveUp' | 'fallback' | 'partitionBy'
>;

interface PlainOptions extends Callbacks, BackoffOptions {
  name: string;
  maxAttempts: number;
  idempotent: boolean;
  retryOn: readonly Matcher[] | undefined;
  neverRetryOn: readonly Matcher[];
  fallbackOn: readonly Matcher[] | undefined;
  maxRetryAfter: number;
  attemptTimeout: number;
  totalTimeout: number;
  idleTimeout: number;
  retryNested: boolean;
  resetAttemptsAfter: number;
  feature: string | undefined;
  priority: Priority;
}

/** The key of the levels that were merged over `DEFAULT_OPTIONS`. A symbol, so that it is not listed as an option. */
const LEVELS = Symbol.for('nestjs-safe-retry:option-levels');

/** Every option with its final value. Durations are milliseconds. */
export type ResolvedOptions = Readonly<
  PlainOptions & { [K in GroupName]: ReturnType<OptionGroups[K]['merge']> | false } & {
    [LEVELS]: readonly ParsedOptions[];
  }
>;

/** The validated options of one level: the module's defaults, a policy or a call site. */
export type ParsedOptions = Partial<
  PlainOptions & { [K in GroupName]: Parameters<OptionGroups[K]['merge']>[1] | false }
>;

/** Lists every key, so that all resolved options have one object shape and reads stay fast. */
export const DEFAULT_OPTIONS: ResolvedOptions = {
  name: 'unnamed',
  maxAttempts: 4,
  initialDelay: 500,
  multiplier: 2,
  maxDelay: 30_000,
  jitter: 'proportional',
  backoff: undefined,
  idempotent: false,
  retryOn: undefined,
  neverRetryOn: [],
  retryOnResult: undefined,
  maxRetryAfter: 60_000,
  attemptTimeout: Infinity,
  totalTimeout: Infinity,
  idleTimeout: Infinity,
  hedging: false,
  retryNested: false,
  resetAttemptsAfter: Infinity,
  beforeRetry: undefined,
  onRetry: undefined,
  onGiveUp: undefined,
  fallback: undefined,
  fallbackOn: undefined,
  feature: undefined,
  priority: 'normal',
  budget: BUDGET_OPTIONS.merge(false, {}),
  ...(Object.fromEntries(LIMITER_NAMES.map((name) => [name, false])) as Record<keyof typeof LIMITERS, false>),
  partitionBy: undefined,
  [LEVELS]: [],
};

export function validateDelays(options: ParsedOptions | ResolvedOptions, errorPrefix: string): void {
  const { initialDelay = 0, maxDelay = Infinity } = options;
  if (initialDelay <= maxDelay) return;
  throw new RetryConfigError(
    `${errorPrefix}: initialDelay (${initialDelay} ms) is above maxDelay (${maxDelay} ms). ` +
      'Raise maxDelay or lower initialDelay.',
  );
}

export function mergeOptions(base: ResolvedOptions, overrides: ParsedOptions, errorPrefix?: string): ResolvedOptions {
  const merged = { ...base, ...overrides };
  merged[LEVELS] = [...base[LEVELS], overrides];
  if (overrides.neverRetryOn) merged.neverRetryOn = [...base.neverRetryOn, ...overrides.neverRetryOn];
  for (const name of GROUP_NAMES) {
    const group: OptionGroup<unknown, unknown> = OPTION_GROUPS[name];
    if (overrides[name]) merged[name] = group.merge(base[name], overrides[name]) as never;
  }
  validateDelays(merged, errorPrefix ?? formatPolicyLabel(merged.name));
  return merged as ResolvedOptions;
}

/** Returns whether any level sets the option `name`, even to its built-in default. */
export function isOptionSet(options: ResolvedOptions, name: keyof ParsedOptions): boolean {
  return options[LEVELS].some((level) => level[name] !== undefined);
}

export function formatPolicyLabel(name: string): string {
  return `Retry policy "${name}"`;
}

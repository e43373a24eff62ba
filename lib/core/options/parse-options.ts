import * as v from 'valibot';
import { RetryConfigError } from '../errors.js';
import { matchersSchema } from './matchers.js';
import { type Fields, isRecord, parseFields } from './parse-fields.js';
import {
  formatPolicyLabel,
  GROUP_NAMES,
  OPTION_GROUPS,
  type ParsedOptions,
  validateDelays,
} from './resolved-options.js';
import type { CallSiteOptions, LimiterOptions } from './retry-options.js';
import {
  booleanSchema,
  createCallbackSchema,
  createDurationSchema,
  createEnumSchema,
  createFiniteSchema,
  createNumberSchema,
  createSchema,
  createSyncCallbackSchema,
  delaySchema,
  nameSchema,
  prioritySchema,
  timeoutSchema,
} from './schemas.js';

const jitterModeSchema = createEnumSchema('proportional', 'full', 'equal', 'decorrelated', 'none');

const CALL_SITE_FIELDS: Fields<Pick<ParsedOptions, keyof CallSiteOptions>> = {
  name: nameSchema,
  maxAttempts: createNumberSchema(
    'a whole number from 1 (the first call counts), or Infinity',
    (value) => value >= 1 && (Number.isInteger(value) || value === Infinity),
  ),
  initialDelay: delaySchema,
  multiplier: createFiniteSchema(1),
  maxDelay: delaySchema,
  jitter: createSchema(
    `${jitterModeSchema.expected} or { add: '500ms' }`,
    v.union([jitterModeSchema.schema, v.strictObject({ add: delaySchema.schema })]),
  ),
  backoff: createSyncCallbackSchema(),
  idempotent: booleanSchema,
  retryOn: matchersSchema,
  neverRetryOn: matchersSchema,
  retryOnResult: createSyncCallbackSchema(),
  maxRetryAfter: delaySchema,
  attemptTimeout: timeoutSchema,
  totalTimeout: timeoutSchema,
  idleTimeout: timeoutSchema,
  hedging: OPTION_GROUPS.hedging.parser,
  retryNested: booleanSchema,
  resetAttemptsAfter: createDurationSchema('from 0', (value) => value >= 0),
  beforeRetry: createCallbackSchema(),
  onRetry: createCallbackSchema(),
  onGiveUp: createCallbackSchema(),
  fallback: createCallbackSchema(),
  fallbackOn: matchersSchema,
  feature: nameSchema,
  priority: prioritySchema,
};

const LIMITER_FIELDS = {
  ...Object.fromEntries(
    GROUP_NAMES.filter((name) => !(name in CALL_SITE_FIELDS)).map((name) => [name, OPTION_GROUPS[name].parser]),
  ),
  partitionBy: createSyncCallbackSchema(),
} as Fields<Pick<ParsedOptions, keyof LimiterOptions>>;

const FIELDS: Fields<ParsedOptions> = { ...CALL_SITE_FIELDS, ...LIMITER_FIELDS };
const LIMITER_KEYS = Object.keys(LIMITER_FIELDS) as (keyof ParsedOptions)[];

type OptionScope = 'policy' | 'defaults' | 'override' | 'operator';

/** For each scope, the options that cannot work in it, and the rest of the error message. */
const DISALLOWED_OPTIONS: Record<OptionScope, { keys: (keyof ParsedOptions)[]; explanation: string }> = {
  policy: { keys: [], explanation: '' },
  defaults: {
    keys: ['name', 'idempotent', 'fallback', 'fallbackOn', 'retryOnResult'],
    explanation: 'describes one operation. Set it on a policy or a call site.',
  },
  override: {
    keys: LIMITER_KEYS,
    explanation: 'cannot be overridden at a call site, because its state is shared. Set it on the policy itself.',
  },
  operator: {
    keys: LIMITER_KEYS,
    explanation: 'needs state that outlives a subscription. Pass a RetryPolicy that has it.',
  },
};

/** Validates the options of one level. An error message starts with the policy's name, or else with `errorPrefix`. */
export function parseOptions(input: unknown, scope: OptionScope, errorPrefix: string): ParsedOptions {
  const name = isRecord(input) && scope !== 'defaults' ? input.name : undefined;
  const prefix = typeof name === 'string' ? formatPolicyLabel(name) : errorPrefix;
  const options = parseFields(FIELDS, input, prefix);
  const { keys, explanation } = DISALLOWED_OPTIONS[scope];
  const disallowedKey = keys.find((key) => key in options);
  if (disallowedKey) throw new RetryConfigError(`${prefix}: ${disallowedKey} ${explanation}`);
  validateDelays(options, prefix);
  return options;
}

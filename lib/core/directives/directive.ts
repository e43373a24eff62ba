import * as v from 'valibot';
import { RetryConfigError } from '../errors.js';
import { type Fields, parseFields } from '../options/parse-fields.js';
import type { Duration, Numeric } from '../options/retry-options.js';
import {
  createDurationSchema,
  createSchema,
  nameSchema,
  createNumberSchema,
  periodSchema,
  createIntegerSchema,
} from '../options/schemas.js';

/** Makes clients gentler for a while. Nothing in it can make them more aggressive than their own options. */
export interface Directive {
  /** The name of the policy to bind. Default: all of them. */
  policy?: string;
  /** How long the directive holds, in ms or as text, up to 24 hours. Default `'5m'`, or until its pause is over. */
  ttl?: Duration;
  /** Rejects calls and skips jobs for this long, in ms or as text. Default none. */
  pause?: Duration;
  /** Multiplies each backoff, from 1 to 1,000. Default 1. */
  delayFactor?: Numeric;
  /** Lowers `maxAttempts` to this. Default: no change. */
  maxAttempts?: Numeric;
  /** Lengthens the periods of up to 100 jobs by name, in ms or as text. Default none. */
  periods?: Readonly<Record<string, Duration>>;
  /** Rejects the calls and skips the jobs that have one of up to 100 features. Default none. */
  blockedFeatures?: readonly string[];
}

/** A directive that has been checked. Durations are milliseconds. */
export interface ParsedDirective extends Directive {
  ttl: number;
  pause?: number;
  delayFactor?: number;
  maxAttempts?: number;
  periods?: Readonly<Record<string, number>>;
}

/** Calls come back over this share of a pause, after it. */
export const PAUSE_JITTER_RATIO = 0.2;
const DEFAULT_TTL_MS = 5 * 60_000;
const MAX_TTL_MS = 24 * 3_600_000;
const MAX_NAMES = 100;

const FIELDS: Fields<ParsedDirective> = {
  policy: nameSchema,
  ttl: createDurationSchema('above 0 and up to 24 hours', (value) => value > 0 && value <= MAX_TTL_MS),
  pause: createDurationSchema('from 0 to 24 hours', (value) => value >= 0 && value <= MAX_TTL_MS),
  delayFactor: createNumberSchema('a number from 1 to 1000', (value) => value >= 1 && value <= 1000),
  maxAttempts: createIntegerSchema(1),
  periods: createSchema(
    `up to ${MAX_NAMES} job names with a duration each, such as { sync: '20m' }`,
    v.pipe(v.record(nameSchema.schema as v.GenericSchema<string>, periodSchema.schema), v.maxEntries(MAX_NAMES)),
  ),
  blockedFeatures: createSchema(
    `a list of up to ${MAX_NAMES} feature names`,
    v.pipe(v.array(nameSchema.schema), v.maxLength(MAX_NAMES)),
  ),
};

export function parseDirective(input: unknown): ParsedDirective {
  const directive = parseFields(FIELDS, input, 'Retry directive');
  if (Object.keys(directive).every((key) => key === 'policy' || key === 'ttl')) {
    throw new RetryConfigError(
      'Retry directive: it changes nothing. Set pause, delayFactor, maxAttempts, periods or blockedFeatures.',
    );
  }
  const pauseWithJitterMs = Math.ceil((directive.pause ?? 0) * (1 + PAUSE_JITTER_RATIO));
  return { ...directive, ttl: directive.ttl ?? Math.min(Math.max(DEFAULT_TTL_MS, pauseWithJitterMs), MAX_TTL_MS) };
}

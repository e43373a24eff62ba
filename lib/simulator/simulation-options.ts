import { RetryConfigError } from '../core/errors.js';
import type { Fields } from '../core/options/parse-fields.js';
import { parseOptions } from '../core/options/parse-options.js';
import type { ParsedOptions } from '../core/options/resolved-options.js';
import type { Numeric, RetryOptions } from '../core/options/retry-options.js';
import { createCallbackSchema, createNumberSchema } from '../core/options/schemas.js';

export type ProgressListener = (share: number) => void;

export interface CommonSimulationOptions {
  /** Its schedule, timeouts and limiters are simulated; its hooks and error rules are not. Default: the built-in. */
  policy?: RetryOptions;
  /** The same seed gives the same result. Default 1. */
  seed?: Numeric;
  /** Receives the share of the work that is done, rising to 1. Default none. */
  onProgress?: (share: number) => void;
}

export interface ParsedCommonOptions {
  policy: ParsedOptions;
  seed: number;
  onProgress: ProgressListener;
}

function parsePolicy(input: unknown, errorPrefix: string): ParsedOptions {
  const policy = parseOptions(input, 'policy', `${errorPrefix}'s policy`);
  if (!policy.rateLimit || !policy.rateLimit.some(({ shared }) => shared)) return policy;
  throw new RetryConfigError(
    `${errorPrefix}: rateLimit.shared is not simulated. Give each client its part of the limit.`,
  );
}

export const COMMON_FIELDS: Fields<ParsedCommonOptions> = {
  policy: parsePolicy,
  seed: createNumberSchema('a whole number from 0 to 4294967295', (value) => value === value >>> 0),
  onProgress: createCallbackSchema(),
};

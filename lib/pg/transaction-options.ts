import { RetryConfigError } from '../core/errors.js';
import { type Fields, parseFields } from '../core/options/parse-fields.js';
import { delaySchema } from '../core/options/schemas.js';
import {
  type IdempotencyOptions,
  type KeyedRequest,
  parseIdempotencyOptions,
} from './idempotency/idempotency-options.js';
import { parseSignal } from './parse-signal.js';

const ISOLATION_LEVELS = ['serializable', 'repeatable read', 'read committed', 'read uncommitted'] as const;
type IsolationLevel = (typeof ISOLATION_LEVELS)[number];

export type Isolation = IsolationLevel | Uppercase<IsolationLevel>;

export interface TransactionOptions {
  /** The isolation level. Default: the server's, which is normally `'read committed'`. */
  isolation?: Isolation;
  /** Aborting it cancels the running statement and closes the connection. Default: none. */
  signal?: AbortSignal;
  /** Stores the result under a key in the same transaction, so that a repeat does not run `work`. Default: none. */
  idempotency?: IdempotencyOptions;
  /**
   * How long to ask the server for the outcome of a COMMIT whose response was lost, in milliseconds or as text such as
   * `'2s'`. 0 saves one round trip per transaction, and leaves a lost COMMIT `ambiguous`. Default: 5 seconds.
   */
  commitStatusTimeout?: number | string;
}

export interface ParsedTransactionOptions {
  readonly isolation?: IsolationLevel;
  readonly signal?: AbortSignal;
  readonly idempotency?: KeyedRequest;
  readonly commitStatusTimeout: number;
}

const DEFAULT_COMMIT_STATUS_TIMEOUT_MS = 5000;

const FIELDS: Fields<ParsedTransactionOptions> = {
  isolation: parseIsolation,
  signal: parseSignal,
  idempotency: parseIdempotencyOptions,
  commitStatusTimeout: delaySchema,
};

export function parseTransactionOptions(options: unknown): ParsedTransactionOptions {
  return { commitStatusTimeout: DEFAULT_COMMIT_STATUS_TIMEOUT_MS, ...parseFields(FIELDS, options, 'inTransaction') };
}

function parseIsolation(input: unknown, errorPrefix: string): IsolationLevel {
  const normalized = String(input)
    .toLowerCase()
    .replace(/[\s_-]/g, '');
  const level = ISOLATION_LEVELS.find((candidate) => candidate.replace(' ', '') === normalized);
  if (level) return level;
  throw new RetryConfigError(
    `${errorPrefix}: unknown isolation "${String(input)}". Use one of: ${ISOLATION_LEVELS.join(', ')}.`,
  );
}

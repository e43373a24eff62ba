import { parseItem } from 'structured-headers';
import { RetryConfigError } from '../../core/errors.js';
import { type Fields, parseFields } from '../../core/options/parse-fields.js';
import { createDurationSchema, createIntegerSchema } from '../../core/options/schemas.js';
import { IdempotencyError } from './idempotency-error.js';
import { hashPayload } from './json.js';

export interface IdempotencyOptions {
  /** Whose key it is, such as a user ID. Equal keys in different scopes are unrelated. Up to 255 characters. Required. */
  scope: string | number | bigint;
  /** The `Idempotency-Key` header, quoted or not, or another key. Up to 255 characters. A missing one is a 400 error. */
  key: string | number | bigint | readonly string[] | null | undefined;
  /** What the request asks for. A repeat with a different payload is a 422 error. Only its hash is stored. Default: none. */
  payload?: unknown;
  /** How long the key is kept, in milliseconds or as text such as `'7d'`. Default: 24 hours. */
  ttl?: number | string;
  /** The limit on the size of the stored JSON result, in bytes. Default: 1 MiB. */
  maxResultBytes?: number | string;
}

export interface KeyedRequest {
  readonly scope: string;
  readonly key: string;
  readonly payloadHash: string;
  readonly ttl: number;
  readonly maxResultBytes: number;
}

/** A scope and a key of this length fit in one B-tree entry, whatever their characters. */
const MAX_IDENTIFIER_LENGTH = 255;
const DAY_MS = 86_400_000;
const DEFAULT_MAX_RESULT_BYTES = 2 ** 20;

const keepInput = (input: unknown): unknown => input;
const FIELDS: Fields<{ scope: unknown; key: unknown; payload: unknown; ttl: number; maxResultBytes: number }> = {
  scope: keepInput,
  key: keepInput,
  payload: keepInput,
  ttl: createDurationSchema('from 1 ms to 10 years', (value) => value >= 1 && value <= 3653 * DAY_MS),
  maxResultBytes: createIntegerSchema(1),
};

export function parseIdempotencyOptions(input: unknown, errorPrefix: string): KeyedRequest {
  const options = parseFields(FIELDS, input, errorPrefix, 'idempotency.');
  const { ttl = DAY_MS, maxResultBytes = DEFAULT_MAX_RESULT_BYTES } = options;
  const scope = parseIdentifier(
    options.scope,
    (problem) =>
      new RetryConfigError(`${errorPrefix}: idempotency.scope ${problem}. Use the caller's ID, for example.`),
  );
  return { scope, key: parseKey(options.key), payloadHash: hashPayload(options.payload), ttl, maxResultBytes };
}

function parseKey(input: unknown): string {
  const key: unknown = Array.isArray(input) && input.length === 1 ? input[0] : input;
  return parseIdentifier(typeof key === 'string' ? unquoteKey(key.trim()) : key, createInvalidKeyError);
}

/** The header is specified as a Structured Fields string, but most clients send it without the quotes. */
function unquoteKey(key: string): unknown {
  if (!key.startsWith('"')) return key;
  try {
    return (parseItem(key)[0] as string).trim();
  } catch {
    throw createInvalidKeyError('starts with a quote, but is not one quoted ASCII string');
  }
}

/** The message is sent to the client, and never contains the key. */
function createInvalidKeyError(problem: string): IdempotencyError {
  return new IdempotencyError('IDEMPOTENCY_KEY_INVALID', `The idempotency key ${problem}`);
}

function parseIdentifier(input: unknown, createError: (problem: string) => Error): string {
  if (input === undefined || input === null) throw createError('is missing');
  if (typeof input === 'bigint' || Number.isSafeInteger(input)) input = (input as number | bigint).toString();
  if (typeof input !== 'string') throw createError('must be one string or integer');
  if (input.trim() === '') throw createError('is empty');
  if (input.length > MAX_IDENTIFIER_LENGTH) {
    throw createError(`has ${input.length} characters, and the limit is ${MAX_IDENTIFIER_LENGTH}`);
  }
  // PostgreSQL rejects NUL, and all lone surrogates would be stored as the same replacement character.
  if (/[\p{Control}\p{Surrogate}]/u.test(input)) throw createError('contains a control character or invalid Unicode');
  return input;
}

import { type ParsedDirective, parseDirective } from '../../core/directives/directive.js';
import { RetryConfigError } from '../../core/errors.js';
import { isRecord, parseField } from '../../core/options/parse-fields.js';
import { createSchema, createFiniteSchema, booleanSchema, createNumberSchema } from '../../core/options/schemas.js';

/** Longer than the maximum `ttl` of a directive, so that no entry older than this can be active. */
export const HISTORY_RETENTION_MS = 25 * 3_600_000;

const VERSION = 1;
/** The largest directive has about 45,000 characters. */
const MAX_ENTRY_LENGTH = 65_536;
const ERROR_PREFIX = 'Stored form';
const versionSchema = createSchema(
  `${VERSION}, the only one that this release reads`,
  createNumberSchema('', (value) => value === VERSION).schema,
);

/** One field of the hash. */
export interface StoredEntry {
  /** Absent in a tombstone, which is stored as `lifted: true`. */
  readonly directive?: ParsedDirective;
  /** Milliseconds on Redis's clock. An operator omits it, and the first instance that reads the entry sets it. */
  readonly appliedAt?: number;
}

export function serializeEntry({ directive, appliedAt }: StoredEntry): string {
  return JSON.stringify({ version: VERSION, appliedAt, ...(directive ?? { lifted: true }) });
}

export function parseEntry(text: string): StoredEntry {
  const { version, appliedAt, lifted, ...directive } = parseObject(text);
  parseField(versionSchema, version, ERROR_PREFIX, 'version');
  return {
    appliedAt:
      appliedAt === undefined ? undefined : parseField(createFiniteSchema(0), appliedAt, ERROR_PREFIX, 'appliedAt'),
    directive: parseField(booleanSchema, lifted ?? false, ERROR_PREFIX, 'lifted')
      ? undefined
      : parseDirective(directive),
  };
}

function parseObject(text: string): Record<string, unknown> {
  if (text.length > MAX_ENTRY_LENGTH)
    throw new RetryConfigError(`${ERROR_PREFIX}: longer than ${MAX_ENTRY_LENGTH} characters.`);
  try {
    const value: unknown = JSON.parse(text);
    if (isRecord(value)) return value;
  } catch {
    // The parser's own message would copy the text into the log.
  }
  throw new RetryConfigError(`${ERROR_PREFIX}: not a JSON object. Write one such as {"version":1,"pause":"30s"}.`);
}

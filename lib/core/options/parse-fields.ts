import { inspect } from 'node:util';
import * as v from 'valibot';
import { RetryConfigError } from '../errors.js';
import type { OptionSchema } from './schemas.js';

/** A field that is itself an object of options has a function as its parser. */
export type FieldParser<T> = OptionSchema<T> | ((input: unknown, errorPrefix: string, key: string) => T);
export type Fields<T> = { readonly [K in keyof T]-?: FieldParser<Exclude<T[K], undefined>> };

export function isRecord(input: unknown): input is Record<string, unknown> {
  return typeof input === 'object' && input !== null && !Array.isArray(input);
}

function formatValue(input: unknown): string {
  return inspect(input, { depth: 0, maxStringLength: 40, maxArrayLength: 5, breakLength: Infinity });
}

const getSortedLetters = (word: string): string =>
  [...new Set(word.toLowerCase().replace(/[-_]|s$/g, ''))].sort().join('');

/** Finds a name that was typed with letters swapped, doubled or not doubled, in another case, or without its plural. */
export function suggestOptionName(input: string, known: string[]): string {
  const match = known.find((name) => getSortedLetters(name) === getSortedLetters(input));
  return match ? ` Did you mean ${match}?` : '';
}

/** In an error message, `errorPrefix` names the policy or module, and `key` the option. */
export function parseField<T>(parser: FieldParser<T>, input: unknown, errorPrefix: string, key: string): T {
  if (typeof parser === 'function') return parser(input, errorPrefix, key);
  const result = v.safeParse(parser.schema, input);
  if (result.success) return result.output;
  throw new RetryConfigError(`${errorPrefix}: ${key} is ${formatValue(input)}. Use ${parser.expected}.`);
}

/** Validates the options in `input`. Those that are `undefined` are omitted, so that they inherit. */
export function parseFields<T>(fields: Fields<T>, input: unknown, errorPrefix: string, prefix = ''): Partial<T> {
  if (!isRecord(input)) {
    const nested = `${prefix.slice(0, -1)} is ${formatValue(input)}. Use { ${Object.keys(fields).join(', ')} }`;
    throw new RetryConfigError(
      `${errorPrefix}: ${prefix ? nested : `expected an object of options, not ${formatValue(input)}`}.`,
    );
  }
  const options: Partial<T> = {};
  for (const name in input) {
    if (!Object.hasOwn(fields, name)) {
      const known = Object.keys(fields);
      const advice = suggestOptionName(name, known) || ` Use one of: ${known.join(', ')}.`;
      throw new RetryConfigError(`${errorPrefix}: unknown option ${formatValue(prefix + name)}.${advice}`);
    }
    const key = name as keyof T;
    if (input[name] !== undefined) options[key] = parseField(fields[key], input[name], errorPrefix, prefix + name);
  }
  return options;
}

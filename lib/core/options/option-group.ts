import { type FieldParser, type Fields, isRecord, parseField, parseFields } from './parse-fields.js';
import { booleanSchema, createSchema } from './schemas.js';

/** An option that is `false`, or has settings of its own that merge with the inherited ones. */
export interface OptionGroup<Parsed, Resolved> {
  readonly parser: FieldParser<Parsed | false>;
  merge(inherited: Resolved | false, overrides: Parsed): Resolved;
}

const toggleSchema = createSchema('true, false or an object of options', booleanSchema.schema);

function isNumeric(input: unknown): boolean {
  return typeof input === 'number' || (typeof input === 'string' && /\d|infinity/i.test(input));
}

/** Accepts `true`, `false` or an object. With a `numericKey`, a number is short for `{ [numericKey]: number }`. */
export function createOptionGroup<T extends object>(
  defaults: T,
  fields: Fields<NoInfer<T>>,
  numericKey?: keyof T,
): OptionGroup<Partial<T>, T> {
  return {
    parser(input, errorPrefix, key) {
      const value = numericKey && isNumeric(input) ? { [numericKey]: input } : input;
      if (isRecord(value)) return parseFields(fields, value, errorPrefix, `${key}.`);
      return parseField(toggleSchema, value, errorPrefix, key) && {};
    },
    merge: (inherited, overrides) => ({ ...defaults, ...inherited, ...overrides }),
  };
}

import ms from 'ms';
import * as v from 'valibot';

/** Node's timers fire at once beyond this, which is a little over 24.8 days. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

/** One option: how to read it, and what to tell the user when it cannot be read. */
export interface OptionSchema<T> {
  readonly schema: v.GenericSchema<unknown, T>;
  readonly expected: string;
}

export function createSchema<T>(expected: string, schema: v.GenericSchema<unknown, T>): OptionSchema<T> {
  return { schema, expected };
}

const text = v.pipe(v.string(), v.trim(), v.nonEmpty());
const lowerCaseText = v.pipe(text, v.toLowerCase());

function createNumericPipe(
  convert: (input: string) => number,
  isValid: (value: number) => boolean,
): OptionSchema<number>['schema'] {
  return v.pipe(v.union([v.number(), v.pipe(lowerCaseText, v.transform(convert))]), v.number(), v.check(isValid));
}

const toNumber = (input: string): number => (input === 'infinity' ? Infinity : Number(input));
const toMilliseconds = (input: string): number => (input === 'infinity' ? Infinity : ms(input as ms.StringValue));

export function createNumberSchema(expected: string, isValid: (value: number) => boolean): OptionSchema<number> {
  return createSchema(expected, createNumericPipe(toNumber, isValid));
}

export function createDurationSchema(range: string, isValid: (value: number) => boolean): OptionSchema<number> {
  return createSchema(`milliseconds or text such as '2s', ${range}`, createNumericPipe(toMilliseconds, isValid));
}

export function createIntegerSchema(min: number): OptionSchema<number> {
  return createNumberSchema(`a whole number from ${min}`, (value) => Number.isInteger(value) && value >= min);
}

export function createFiniteSchema(min: number): OptionSchema<number> {
  return createNumberSchema(`a number from ${min}`, (value) => Number.isFinite(value) && value >= min);
}

export function createEnumSchema<const T extends string>(...choices: T[]): OptionSchema<T> {
  return createSchema(
    `one of ${choices.map((choice) => `'${choice}'`).join(', ')}`,
    v.pipe(lowerCaseText, v.picklist(choices)),
  );
}

export function createCallbackSchema<T>(): OptionSchema<T> {
  return createSchema(
    'a function',
    v.custom<T>((input) => typeof input === 'function'),
  );
}

export function isAsyncFunction(value: unknown): boolean {
  return Object.prototype.toString.call(value) === '[object AsyncFunction]';
}

export function createSyncCallbackSchema<T>(): OptionSchema<T> {
  return createSchema(
    'a function that is not async',
    v.custom<T>((input) => typeof input === 'function' && !isAsyncFunction(input)),
  );
}

export const delaySchema = createDurationSchema('from 0 to 24 days', (value) => value >= 0 && value <= MAX_TIMER_MS);
export const positiveDurationSchema = createDurationSchema(
  'above 0 and up to 24 days',
  (value) => value > 0 && value <= MAX_TIMER_MS,
);
export const timeoutSchema = createDurationSchema(
  'above 0 and up to 24 days, or Infinity for none',
  (value) => value > 0 && (value <= MAX_TIMER_MS || value === Infinity),
);
export const periodSchema = createDurationSchema(
  'finite and from 1 ms',
  (value) => value >= 1 && Number.isFinite(value),
);
export const nameSchema = createSchema('text of 1 to 200 characters', v.pipe(text, v.maxLength(200)));
export const booleanSchema = createSchema(
  'true or false',
  v.union([v.boolean(), v.pipe(lowerCaseText, v.parseBoolean())]),
);
export const prioritySchema = createEnumSchema('critical', 'normal', 'background');

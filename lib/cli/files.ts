import { readFileSync, statSync, writeFileSync } from 'node:fs';
import JSON5 from 'json5';
import * as v from 'valibot';
import { RetryConfigError } from '../core/errors.js';
import { createSchema } from '../core/options/schemas.js';

const MAX_FILE_BYTES = 1_000_000;

export const fileNameSchema = createSchema('the name of a file', v.pipe(v.string(), v.nonEmpty()));

function wrapFileError<T>(message: string, operation: () => T): T {
  try {
    return operation();
  } catch (error) {
    throw new RetryConfigError(`${message}: ${(error as Error).message.replace('JSON5: ', '')}.`);
  }
}

/** JSON5, which allows comments, bare keys and `Infinity`. */
export function readJsonFile(file: string): unknown {
  const bytes = wrapFileError(`Cannot read ${file}`, () => {
    if (statSync(file).size > MAX_FILE_BYTES) throw new Error('it is larger than 1 MB');
    return readFileSync(file);
  });
  const text = wrapFileError(`Save ${file} as UTF-8`, () => new TextDecoder('utf-8', { fatal: true }).decode(bytes));
  return wrapFileError(`${file} is not JSON`, () => JSON5.parse<unknown>(text));
}

export function writeTextFile(file: string, text: string): void {
  wrapFileError(`Cannot write ${file}`, () => writeFileSync(file, text));
}

import { hash } from 'node:crypto';
import { types } from 'node:util';
import { annotateFailure } from '../../classification/mark-failure.js';
import { isRecord } from '../../core/options/parse-fields.js';

/** The type of `T` after a round trip through JSON. A `Date` becomes a string, for example. */
export type JsonResult<T> = T extends { toJSON(): infer Json }
  ? Json
  : T extends (...args: never[]) => unknown
    ? undefined
    : T extends object
      ? { [Key in keyof T]: JsonResult<T[Key]> }
      : T;

/** Returns the JSON of `{ value }`. The wrapper keeps `undefined` distinct from `null`. `name` is for the error. */
export function encodeValue(value: unknown, name: string): string {
  return convertToJson(name, () => JSON.stringify({ value }, rejectCollections));
}

export function decodeValue(json: string): unknown {
  return (JSON.parse(json) as { value?: unknown }).value;
}

/** Returns the SHA-256, in hexadecimal, of the JSON of `payload` with sorted keys. This is part of row format 1. */
export function hashPayload(payload: unknown): string {
  const name = 'idempotency.payload';
  const json = encodeValue(payload, name);
  return hash(
    'sha256',
    convertToJson(name, () => JSON.stringify(JSON.parse(json), sortKeys)),
  );
}

function convertToJson(name: string, stringify: () => string): string {
  try {
    return stringify();
  } catch (cause) {
    const message = `inTransaction: ${name} cannot be converted to JSON. It must not contain a BigInt, a cycle, a promise, a Blob, a stream, a Map or another iterable that is not an array.`;
    throw annotateFailure(new TypeError(message, { cause }), 'permanent');
  }
}

/** JSON omits the contents of a Map, FormData, a Blob, a promise or a stream, which would make different values equal. */
function rejectCollections(_key: string, value: unknown): unknown {
  if (isRecord(value) && hasHiddenContents(value)) {
    throw new TypeError(`Cannot serialize ${Object.prototype.toString.call(value)}`);
  }
  return value;
}

function hasHiddenContents(value: object): boolean {
  if (Symbol.iterator in value || Symbol.asyncIterator in value) return true;
  // Built-in classes have a tag of their own. Boxed primitives have one too, but JSON writes their value.
  const isBuiltIn = Object.prototype.toString.call(value) !== '[object Object]' && !types.isBoxedPrimitive(value);
  return types.isPromise(value) || (isBuiltIn && Object.keys(value).length === 0);
}

function sortKeys(_key: string, value: unknown): unknown {
  return isRecord(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;
}

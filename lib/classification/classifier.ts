import type { FailureKind } from './failure.js';
import type { HttpResponseInfo } from './http-response.js';
import type { ErrorProperties } from './error-properties.js';

/** The properties that most classifiers need, read once. A missing string property is the empty string. */
export interface ClassifierInput {
  readonly error: unknown;
  readonly properties: ErrorProperties;
  /** `name`, or the class's name where a client leaves `name` at "Error". */
  readonly name: string;
  readonly code: string;
  readonly message: string;
  readonly http: HttpResponseInfo | undefined;
}

/** A kind, or a `fallbackKind` that applies only if the inner errors are `unknown`. */
export type ClassifierResult = FailureKind | { readonly fallbackKind: FailureKind };

/** Classifies the errors of one client or protocol, and returns `undefined` for all others. */
export type Classifier = (input: ClassifierInput) => ClassifierResult | undefined;

export function createFallbackResult(kind: FailureKind | undefined): ClassifierResult | undefined {
  return kind && { fallbackKind: kind };
}

type KindTable = Partial<Record<FailureKind, readonly (string | number | RegExp)[]>>;

/** Creates a lookup from a code, name or message to its kind. Exact keys come first, then patterns in the order written. */
export function createKindLookup(rows: KindTable): (key: string) => FailureKind | undefined {
  const exact = new Map<string, FailureKind>();
  const patterns: { pattern: RegExp; kind: FailureKind }[] = [];
  for (const kind of Object.keys(rows) as FailureKind[]) {
    for (const key of rows[kind] ?? []) {
      if (key instanceof RegExp) patterns.push({ pattern: key, kind });
      else exact.set(String(key), kind);
    }
  }
  const findKind = (key: string): FailureKind | undefined =>
    key === '' ? undefined : (exact.get(key) ?? patterns.find(({ pattern }) => pattern.test(key))?.kind);
  // Cache the last result, because the same key repeats during an outage.
  let lastKey = '';
  let lastKind: FailureKind | undefined;
  return (key) => (key === lastKey ? lastKind : (lastKind = findKind((lastKey = key))));
}

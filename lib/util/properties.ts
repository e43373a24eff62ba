export function isObject(value: unknown): value is object {
  return typeof value === 'object' && value !== null;
}

/** Reads a property of a thrown value, which may be a primitive or have getters that throw. */
export function getProperty(value: unknown, key: string): unknown {
  if (value === undefined || value === null) return undefined;
  try {
    return (value as Record<string, unknown>)[key];
  } catch {
    return undefined;
  }
}

export function getPath(value: unknown, ...keys: string[]): unknown {
  return keys.reduce(getProperty, value);
}

/** Returns `value` if it is a string, else the empty string. */
export function asString(value: unknown): string {
  return typeof value === 'string' ? value : '';
}

/** The maximum number of errors, and of entries in one list, that are read from a thrown value. */
export const MAX_ENTRIES = 1000;

/** The first entries of the value if it is an array, else none. */
export function asArray(value: unknown): unknown[] {
  try {
    return Array.isArray(value) ? value.slice(0, MAX_ENTRIES) : [];
  } catch {
    return [];
  }
}

import { isObject, asArray, MAX_ENTRIES, getProperty } from '../util/properties.js';
import { type ErrorProperties, getErrorProperties } from './error-properties.js';

/** The errors directly inside this one. */
export function getInnerErrors({ errors, wrapped, meta }: ErrorProperties): object[] {
  if (!errors && !meta && !wrapped.some(Boolean)) return [];
  return [...asArray(errors), ...wrapped, getProperty(meta, 'driverAdapterError')].filter(isObject);
}

/** The error itself and then the errors inside it, outermost first, each once, and at most 1,000. */
export function getErrorChain(error: unknown): unknown[] {
  const chain = new Set([error]);
  for (const element of chain) {
    for (const inner of getInnerErrors(getErrorProperties(element))) if (chain.size < MAX_ENTRIES) chain.add(inner);
  }
  return [...chain];
}

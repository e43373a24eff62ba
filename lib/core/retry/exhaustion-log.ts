import { getGlobalState } from '../../util/global-state.js';
import { isObject } from '../../util/properties.js';

interface ExhaustionLog {
  count: number;
  /** The value of `count` after the latest call that exhausted its retries on an error. */
  readonly countByError: WeakMap<object, number>;
  /** A thrown string cannot be a weak key, so only the latest one is kept. */
  lastPrimitive?: { readonly error: unknown; readonly count: number };
}

/**
 * Lets the load shedder recognise an error on which a call exhausted its retries during a request, without the cost of
 * an async context for every request. No retry decision in this process reads it.
 */
const log = getGlobalState<ExhaustionLog>('exhaustion-log', () => ({ count: 0, countByError: new WeakMap() }));

export function getExhaustionCount(): number {
  return log.count;
}

export function recordExhaustion(error: unknown): void {
  const count = ++log.count;
  if (isObject(error)) log.countByError.set(error, count);
  else log.lastPrimitive = { error, count };
}

/** Whether a call exhausted its retries on `error` after `getExhaustionCount()` returned `previousCount`. */
export function isExhaustedSince(error: unknown, previousCount: number): boolean {
  const { countByError, lastPrimitive } = log;
  if (isObject(error)) return (countByError.get(error) ?? 0) > previousCount;
  return lastPrimitive !== undefined && lastPrimitive.error === error && lastPrimitive.count > previousCount;
}

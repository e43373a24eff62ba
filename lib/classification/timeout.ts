import { asString, getProperty } from '../util/properties.js';
import type { Failure } from './failure.js';

const TIMEOUT = /timed?.?out|deadline/i;

/** Whether `failure` is an `ambiguous` timeout: of the attempt, of the client or of a gateway. */
export function isTimeoutFailure(error: unknown, failure: Failure): boolean {
  if (failure.kind !== 'ambiguous') return false;
  const texts = [failure.code, getProperty(error, 'name'), getProperty(error, 'message')];
  return failure.status === 504 || texts.some((text) => TIMEOUT.test(asString(text)));
}

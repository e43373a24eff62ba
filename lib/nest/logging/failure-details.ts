import { getErrorChain } from '../../classification/error-chain.js';
import type { Failure } from '../../classification/failure.js';
import { getResponseInfo } from '../../classification/http-response.js';
import { getProperty } from '../../util/properties.js';

/** A `code` or `name` is arbitrary text from a user or a server, so only a short identifier is shown. */
export const sanitizeIdentifier = (text: unknown): string | undefined =>
  typeof text === 'string' && /^[\w-]{1,64}$/.test(text) ? text : undefined;

/** What logs and spans may say about where a failure came from. */
export interface FailureDetails {
  /** The timeout option that expired. */
  readonly limit?: string;
  /** Why an inner policy rejected the call. */
  readonly refusal?: string;
  readonly status?: number;
  readonly code?: string;
  /** The SMTP reply code. */
  readonly reply?: number;
}

/** Omits `status` and `code` for the library's own errors, because they do not come from a server's response. */
export function getFailureDetails(error: unknown, { status, code }: Failure): FailureDetails {
  const chain = getErrorChain(error);
  const errorWithStatus = chain.find((element) => getResponseInfo(element));
  const name = getProperty(errorWithStatus, 'name');
  if (name === 'RetryTimeoutError') return { limit: sanitizeIdentifier(getProperty(errorWithStatus, 'limit')) };
  if (name === 'CallRejectedError') return { refusal: sanitizeIdentifier(getProperty(errorWithStatus, 'reason')) };
  const reply = chain.map((element) => getProperty(element, 'responseCode')).find(Number.isInteger) as
    number | undefined;
  return { status, code: sanitizeIdentifier(code), reply };
}

import { hasNoRetryHeader } from '../../classification/classifiers/http.js';
import { getErrorChain } from '../../classification/error-chain.js';
import { getResponseInfo } from '../../classification/http-response.js';
import { isExhaustedSince } from '../../core/retry/exhaustion-log.js';

export const SHOULD_RETRY_HEADER = 'x-should-retry';

/** Whether a downstream service, or a call since `exhaustionCount`, exhausted its retries on `error` or its causes. */
export function hasExhaustedRetries(error: unknown, exhaustionCount: number): boolean {
  return getErrorChain(error).some((cause) => {
    const response = getResponseInfo(cause);
    return (
      isExhaustedSince(cause, exhaustionCount) || (hasNoRetryHeader(response) && isRetryableStatus(response.status))
    );
  });
}

export function isRetryableStatus(status: number): boolean {
  return status >= 500 || status === 429 || status === 408;
}

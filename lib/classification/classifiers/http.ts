import type { FailureKind } from '../failure.js';
import { createKindLookup, createFallbackResult, type Classifier } from '../classifier.js';
import type { HttpResponseInfo } from '../http-response.js';
import { showsUnknownOutcome } from '../error-text.js';
import { isRetryAfterHeader } from '../retry-after.js';
import { getProperty, getPath, asString } from '../../util/properties.js';

const getKindByStatus = createKindLookup({
  transient: [408, 421, 425],
  throttled: [429, 529],
  ambiguous: [504, 524],
  quota: [402, 507],
  permanent: [501, 505, 506, 508, 510, 511, 526, /^[34]/],
  server: [/^5/],
});

/** OpenAI's and Google's reasons, which are more specific than their 4xx status. */
const getKindByReason = createKindLookup({
  quota: [
    'insufficient_quota',
    'billing_hard_limit_reached',
    'billing_not_active',
    'quotaExceeded',
    'dailyLimitExceeded',
  ],
  throttled: ['rateLimitExceeded', 'userRateLimitExceeded'],
});

/** Any error that shows a failing status: axios, got, ky, OpenAI, Nest's exceptions, http-errors. */
export const classifyHttpStatus: Classifier = (input) => {
  const { error, http } = input;
  if (!http || http.status < 300) return undefined;
  const reason = http.status < 500 ? getReasonKind(getProperty(http.body, 'error') ?? error) : undefined;
  const kind = reason ?? getStatusKind(http);
  // As in `new InternalServerErrorException(error.message)`, which keeps only the text of the original error.
  if (kind === 'server' && !http.headers && showsUnknownOutcome(input)) return 'ambiguous';
  const shouldRetry = (http.headers?.get('x-should-retry') ?? http.headers?.get('stripe-should-retry'))?.toLowerCase();
  if (shouldRetry === 'false' && kind !== 'quota') return 'permanent';
  // "true" does not prove that a 5xx had no effect: SDKs act on it with the same idempotency key, and we cannot.
  return shouldRetry === 'true' && kind === 'permanent' && http.status < 500 ? 'transient' : kind;
};

export function hasNoRetryHeader(http: HttpResponseInfo | undefined): http is HttpResponseInfo {
  return http?.headers?.get('x-should-retry')?.toLowerCase() === 'false';
}

/** A server that sends `x-should-retry: false` may still be failing, often after exhausting its own retries. */
export function getNoRetryStatusKind(http: HttpResponseInfo | undefined): FailureKind | undefined {
  if (!hasNoRetryHeader(http)) return undefined;
  const kind = getStatusKind(http);
  return kind === 'permanent' ? undefined : kind;
}

function getReasonKind(details: unknown): FailureKind | undefined {
  const reasons = [
    getProperty(details, 'code'),
    getProperty(details, 'type'),
    getPath(details, 'errors', '0', 'reason'),
  ];
  return reasons.map((reason) => getKindByReason(asString(reason))).find(Boolean);
}

function getStatusKind({
  status,
  headers,
  body,
  retryAfter,
  isSecondaryRateLimit,
}: HttpResponseInfo): FailureKind | undefined {
  // An exhausted rate limit also sets `retryAfter`, but does not prove that this request was rejected.
  if (status === 503 && retryAfter !== undefined && [...headers!.keys()].some(isRetryAfterHeader)) {
    return 'throttled';
  }
  // GitHub throttles with 403.
  if (isSecondaryRateLimit) return 'throttled';
  if (status === 403 && retryAfter !== undefined && headers?.has('x-ratelimit-remaining')) return 'throttled';
  // Nest's timeout interceptor throws 408 while the handler runs on, here or in the service that answered.
  if (status === 408 && (!headers || getProperty(body, 'statusCode') === 408)) return 'ambiguous';
  return getKindByStatus(String(status));
}

const getKindByClientCode = createKindLookup({
  transient: ['UND_ERR_CONNECT_TIMEOUT', 'UND_ERR_PRX_TLS', 'UND_ERR_PRX_CONN'],
  aborted: ['ERR_CANCELED', 'ERR_ABORTED', 'UND_ERR_ABORTED', 'UND_ERR_ABORT'],
  permanent: [
    ...['UND_ERR_INVALID_ARG', 'UND_ERR_INVALID_RETURN_VALUE', 'UND_ERR_NOT_SUPPORTED', 'UND_ERR_CLOSED'],
    ...['UND_ERR_REQ_CONTENT_LENGTH_MISMATCH', 'UND_ERR_HEADERS_OVERFLOW', 'UND_ERR_RES_EXCEEDED_MAX_SIZE'],
    ...['ERR_BAD_REQUEST', 'ERR_BAD_OPTION', 'ERR_BAD_OPTION_VALUE', 'ERR_NOT_SUPPORT', 'ERR_DEPRECATED'],
    ...['ERR_TOO_MANY_REDIRECTS', 'ERR_UNSUPPORTED_PROTOCOL', /^ERR_FR_/],
  ],
  ambiguous: ['ERR_NETWORK', 'ERR_BAD_RESPONSE', 'ERR_READING_RESPONSE_STREAM', 'ERR_UPLOAD', /^UND_ERR_/],
});

const getKindByClientName = createKindLookup({
  ambiguous: ['APIConnectionError', 'FetchError'],
  aborted: ['APIUserAbortError', 'CancelError'],
  permanent: ['LengthFinishReasonError', 'ContentFilterFinishReasonError'],
});

/** fetch gives these no code. The last four are the causes of a "fetch failed". */
const getKindByClientMessage = createKindLookup({
  ambiguous: ['fetch failed', 'terminated'],
  permanent: ['redirect count exceeded', 'unexpected redirect', 'bad port', 'unknown scheme'],
});

/** The phases of a got request, named by its timeouts, in which nothing has been sent. */
const PHASES_BEFORE_SENDING = new Set<unknown>(['lookup', 'connect', 'secureConnect']);

/** What fetch, undici, axios, got, ky and OpenAI throw when there is no failing status. */
export const classifyHttpClientError: Classifier = ({ error, name, code, message, http }) => {
  if (code === 'ETIMEDOUT' && PHASES_BEFORE_SENDING.has(getProperty(error, 'event'))) return 'transient';
  // axios reports `AbortSignal.timeout()` as a cancellation, and keeps no cause.
  if (
    code === 'ERR_CANCELED' &&
    asString(getPath(error, 'config', 'signal', 'reason', 'name')).endsWith('TimeoutError')
  ) {
    return 'ambiguous';
  }
  // axios 1.7 reports a truncated body as exceeding a size of -1.
  if (code === 'ERR_BAD_RESPONSE' && /^maxContentLength size of \d/.test(message)) return 'permanent';
  const kind = code
    ? (getKindByClientCode(code) ?? getKindByReason(code))
    : (getKindByClientName(name) ?? getKindByClientMessage(message));
  // The status was 2xx, so the request was applied before the failure.
  if (http && kind !== 'aborted' && name !== 'AbortError') return 'ambiguous';
  return createFallbackResult(kind);
};

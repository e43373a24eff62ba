import { type HeaderMap, isRetryAfterHeader, parseRetryDelay } from '../../classification/retry-after.js';
import type { CompletedRequest, Effect, EffectLog } from './effect-log.js';

export const IDEMPOTENT_METHODS = new Set<string | undefined>([
  'GET',
  'HEAD',
  'OPTIONS',
  'TRACE',
  'PUT',
  'DELETE',
  'QUERY',
]);

/** Whether the response shows that the server did not apply the request. */
function isRejection(status: number, headers: HeaderMap): boolean {
  // An exhausted rate limit also gives a delay, but does not show that this request was rejected.
  if (status === 503) return headers.keys().some(isRetryAfterHeader) && parseRetryDelay(headers, status) !== undefined;
  // A server's own 408 means that the request was incomplete. One in JSON comes from an application whose handler runs on.
  if (status === 408) return !headers.get('content-type')?.toLowerCase().includes('json');
  return status === 307 || status === 308 || (status >= 400 && status < 500);
}

/**
 * An HTTP request that an attempt started. An unsafe one is an effect from its creation, because a request that waits
 * for a connection is still sent after its attempt has failed.
 */
export class ObservedRequest implements Effect, CompletedRequest {
  status: number | undefined;
  headers: HeaderMap | undefined;
  wasSent = false;

  /** The request is an effect in `effectLogs`, and its response is reported to `responseLogs`. */
  constructor(
    readonly method: string,
    private effectLogs: readonly EffectLog[],
    private responseLogs: readonly EffectLog[],
  ) {
    for (const log of effectLogs) log.addEffect(this);
  }

  get evidence(): string {
    return this.status === undefined ? `${this.method} sent` : `${this.method} sent, ${this.status}`;
  }

  recordResponse(status: number, headers: HeaderMap): void {
    if (status < 200 && status !== 101) return;
    this.status = status;
    this.headers = headers;
    if (isRejection(status, headers)) this.markNotApplied();
    this.complete();
  }

  recordError(): void {
    if (!this.wasSent && this.status === undefined) this.markNotApplied();
    this.complete();
  }

  markNotApplied(): void {
    for (const log of this.effectLogs) log.removeEffect(this);
    this.effectLogs = [];
  }

  private complete(): void {
    for (const log of this.responseLogs) log.recordCompletedRequest(this);
    this.responseLogs = [];
  }
}

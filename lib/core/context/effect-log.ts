import type { HeaderMap } from '../../classification/retry-after.js';

/** Something that an attempt did. It holds no URL, body or credential. */
export interface Effect {
  /** Describes it for a log line, such as `POST sent, 502`. */
  readonly evidence: string;
}

/** An HTTP request that has ended, with a response or without one. */
export interface CompletedRequest {
  readonly method: string;
  readonly status: number | undefined;
  /** Only the headers that concern retries. */
  readonly headers: HeaderMap | undefined;
}

/** What one attempt has done so far. It only counts, so its size does not depend on the number of requests. */
export class EffectLog {
  /** The effect that was added last, unless it has been removed. */
  lastEffect: Effect | undefined;
  lastCompletedRequest: CompletedRequest | undefined;
  /** The status of the latest response of 400 or more. */
  lastErrorStatus: number | undefined;
  /** A write started that may belong to this attempt or to another. */
  hasUnattributedRequest = false;
  private effectCount = 0;
  private earlierEffect: Effect | undefined;

  /** Describes an effect that may have been applied, or is undefined if there is none. */
  get evidence(): string | undefined {
    if (this.effectCount === 0) return undefined;
    return (this.lastEffect ?? this.earlierEffect)?.evidence ?? 'request sent';
  }

  recordCompletedRequest(request: CompletedRequest): void {
    this.lastCompletedRequest = request;
    if (request.status !== undefined && request.status >= 400) this.lastErrorStatus = request.status;
  }

  /** Counts `effect` as possibly applied, until it is removed. */
  addEffect(effect: Effect): void {
    this.effectCount++;
    this.earlierEffect = this.lastEffect ?? this.earlierEffect;
    this.lastEffect = effect;
  }

  /** `effect` was added, and is now known not to have been applied. */
  removeEffect(effect: Effect): void {
    this.effectCount--;
    if (this.lastEffect === effect) this.lastEffect = undefined;
    if (this.earlierEffect === effect) this.earlierEffect = undefined;
  }
}

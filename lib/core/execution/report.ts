import type { Failure } from '../../classification/failure.js';
import type { GiveUpEvent, RetryAttemptEvent } from '../events.js';
import type { ResolvedPolicy } from '../policy/resolved-policy.js';
import { type GiveUpReason, isNonRetryableReason, type RefusalReason, type Rejection } from '../reasons.js';
import { recordExhaustion } from '../retry/exhaustion-log.js';
import { type GiveUpInfo, recordGiveUp } from '../retry/give-up-registry.js';

/** A failed call, as events and hooks describe it. */
export interface FailedCall {
  readonly policy: ResolvedPolicy;
  readonly error: unknown;
  readonly attemptCount: number;
  /** The `this` of its hooks. */
  readonly self: unknown;
}

export function reportRetry(call: FailedCall, failure: Failure, delay: number): void {
  const { policy, attemptCount: attempt, error } = call;
  const { name, onRetry } = policy.options;
  if (!onRetry && !policy.runtime.hasListeners) return;
  const event: RetryAttemptEvent = { type: 'retry', policy: name, attempt, delay, error, ...failure };
  policy.runtime.emit(event);
  if (onRetry) policy.invokeHookSafely('onRetry', () => onRetry.call(call.self, event));
}

export function reportRejection({ runtime, options }: ResolvedPolicy, { reason, retryAfter }: Rejection): void {
  runtime.emit({ type: 'refusal', policy: options.name, reason, ...(retryAfter !== undefined && { retryAfter }) });
}

/** Returns the call's `GiveUpInfo` if it would have made another attempt, so that an outer policy must not retry. */
export function reportGiveUp(call: FailedCall, failure: Failure, reason: GiveUpReason): GiveUpInfo | undefined {
  const { policy, error, attemptCount: attempts } = call;
  const { name, maxAttempts, onGiveUp } = policy.options;
  const { kind, retryAfter } = failure;
  const wasRejected = attempts === 0 && !isNonRetryableReason(reason);
  const info = { policy: name, kind, reason, attempts, ...(retryAfter !== undefined && { retryAfter }) };
  // The error belongs to an earlier attempt, and the transaction's owner must see it as a new failure.
  if (reason !== 'aborted-transaction') recordGiveUp(error, info);
  const wouldRetry = maxAttempts > 1 && !isNonRetryableReason(reason);
  // After a shutdown another instance may succeed. For `nested`, the inner call has made its own record.
  if (wouldRetry && attempts > 0 && reason !== 'shutdown' && reason !== 'nested') recordExhaustion(error);

  if (onGiveUp || policy.runtime.hasListeners) {
    const event: GiveUpEvent = { type: 'give-up', policy: name, reason, attempts, error, ...failure };
    if (wasRejected) reportRejection(policy, { reason: reason as RefusalReason, retryAfter });
    else policy.runtime.emit(event);
    if (onGiveUp) policy.invokeHookSafely('onGiveUp', () => onGiveUp.call(call.self, event));
  }
  return wasRejected || wouldRetry ? info : undefined;
}

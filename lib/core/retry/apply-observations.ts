import { isSerializedError } from '../../classification/classifiers/microservices.js';
import { classifyFailure } from '../../classification/classify-failure.js';
import { type Failure, getUnderlyingKind } from '../../classification/failure.js';
import { getMark } from '../../classification/mark-failure.js';
import { parseRetryDelay } from '../../classification/retry-after.js';
import { mayBeHttpThrottling } from '../../classification/throttling-origin.js';
import type { CompletedRequest, EffectLog } from '../context/effect-log.js';
import { IDEMPOTENT_METHODS, type ObservedRequest } from '../context/observed-request.js';

/** Combines the `failure` that `error` shows with what its attempt did. */
export function applyObservations(failure: Failure, error: unknown, log: EffectLog): Failure {
  if (failure.kind === 'aborted') return failure;
  const request = log.lastCompletedRequest;
  // A status that some response really had describes that response, and not a request that completed after it.
  const isHiddenThrottling =
    failure.kind === 'throttled' &&
    mayBeHttpThrottling(error) &&
    (failure.status === undefined || failure.status !== log.lastErrorStatus || failure.status === request?.status);
  if (isHiddenThrottling && request) exemptThrottledRequest(request, log);
  const refined = request ? applyResponse(failure, request, isVagueFailure(failure, error)) : failure;

  const hasUnattributedEffect = log.hasUnattributedRequest && !(isHiddenThrottling && failure.status === undefined);
  const evidence = log.evidence ?? (hasUnattributedEffect ? 'a gRPC call of this or another attempt sent' : undefined);
  const isFinal = (candidate: Failure): boolean => ['permanent', 'quota'].includes(getUnderlyingKind(candidate));
  if (evidence === undefined || (isFinal(failure) && isFinal(refined))) return refined;
  return addEvidence(refined, evidence);
}

/** Returns `failure` as it is once its attempt is known to have an effect that `evidence` describes. */
export function addEvidence(failure: Failure, evidence: string): Failure {
  // `x-should-retry: false` still forbids the retry, but must not hide the effect from `retryNested`.
  if (failure.underlying) return { ...omitIdempotentMethod(failure), underlying: 'ambiguous', evidence };
  return { ...omitIdempotentMethod(failure), kind: 'ambiguous', evidence };
}

/** An idempotent method would allow a retry, but it belongs to another request than the effect. */
function omitIdempotentMethod(failure: Failure): Failure {
  const { method, ...rest } = failure;
  return IDEMPOTENT_METHODS.has(method) ? rest : failure;
}

/** Whether the error says nothing about the request behind it, as `new Error()` or a generic 500 exception does. */
export function isVagueFailure({ kind, method, status }: Failure, error: unknown): boolean {
  // A thrown response body looks like the error object of a remote handler.
  if (kind === 'permanent') return status === undefined && !getMark(error) && isSerializedError(error);
  return kind === 'unknown' || (kind === 'server' && method === undefined);
}

/** gRPC and some APIs throttle inside a 200, and others with a 5xx. Any other success has been applied. */
function exemptThrottledRequest(request: CompletedRequest, log: EffectLog): void {
  const { status = 0 } = request;
  if ((log.lastEffect as unknown) === request && (status === 200 || status >= 500)) {
    (request as ObservedRequest).markNotApplied();
  }
}

function applyResponse(failure: Failure, { method, status, headers }: CompletedRequest, isVague: boolean): Failure {
  if (status === undefined || !headers) return failure;
  if (isVague && status >= 400) {
    const observed = classifyFailure({ status, headers, request: { method } });
    return { ...failure, ...observed };
  }
  if (failure.retryAfter !== undefined || (status < 400 && failure.kind !== 'throttled')) return failure;
  const retryAfter = parseRetryDelay(headers, status);
  return retryAfter === undefined ? failure : { ...failure, retryAfter };
}

import type { Failure } from '../../classification/failure.js';
import { hasUserMark } from '../../classification/mark-failure.js';
import { asAttemptScope } from '../context/attempt-scope.js';
import type { Scope } from '../context/scope.js';
import type { Attempt } from '../execution/attempt.js';
import type { ResolvedPolicy } from '../policy/resolved-policy.js';
import type { GiveUpReason } from '../reasons.js';
import { addEvidence } from './apply-observations.js';
import { getNonRetryableReason, RESULT_REJECTED } from './retry-decision.js';

interface FailedCall {
  readonly policy: ResolvedPolicy;
  readonly attempt: Attempt | undefined;
  readonly parentScope: Scope | undefined;
}

/**
 * Another branch of a `Promise.all` can start a write after `attempt` has failed, or still run one. Returns the failure
 * and the reason with which the call must then give up, and tells the enclosing attempt of the write.
 */
export function evaluateLateEffects(
  { policy, attempt, parentScope }: FailedCall,
  error: unknown,
  failure: Failure,
): { failure: Failure; reason: GiveUpReason } | undefined {
  const scope = attempt?.scope;
  const evidence = scope?.lateEffects?.evidence ?? (scope?.innerWriteCount ? 'an inner call in progress' : undefined);
  if (evidence === undefined || failure === RESULT_REJECTED) return undefined;
  if (!scope!.hidesEffects) asAttemptScope(parentScope)?.recordEffect(evidence);
  if (hasUserMark(error, failure.kind)) return undefined;
  const ambiguous = addEvidence(failure, evidence);
  const reason = getNonRetryableReason(policy, error, ambiguous, attempt!.number);
  return reason && { failure: ambiguous, reason };
}

import { classifyFailure } from '../../classification/classify-failure.js';
import { type Failure, getUnderlyingKind } from '../../classification/failure.js';
import { hasUserMark } from '../../classification/mark-failure.js';
import { assertNotPromise } from '../callbacks.js';
import { IDEMPOTENT_METHODS } from '../context/observed-request.js';
import type { Scope } from '../context/scope.js';
import type { Restrictions } from '../directives/restrictions.js';
import type { RetryTimeoutError } from '../errors.js';
import type { Attempt } from '../execution/attempt.js';
import type { Outcome } from '../limiters/limiter.js';
import type { Matcher } from '../options/matchers.js';
import { parseField } from '../options/parse-fields.js';
import { delaySchema, MAX_TIMER_MS } from '../options/schemas.js';
import type { ResolvedPolicy } from '../policy/resolved-policy.js';
import type { GiveUpReason } from '../reasons.js';
import { getRandomBetween } from '../runtime/runtime-services.js';
import { applyObservations, isVagueFailure } from './apply-observations.js';
import { addRetryAfterJitter, getDelayRange } from './backoff.js';
import type { GiveUpInfo } from './give-up-registry.js';

/** The failure of an attempt whose value `retryOnResult` did not accept. */
export const RESULT_REJECTED: Failure = { kind: 'unknown', code: 'RESULT_REJECTED' };

/** The state of a call that its next delay depends on. */
export interface RetryProgress {
  /** How many of `maxAttempts` are used. */
  readonly usedAttemptCount: number;
  readonly previousDelay: number;
  /** Milliseconds until `totalTimeout`. */
  readonly remainingTime: number;
  readonly restrictions: Restrictions | undefined;
}

/** What a failed attempt means for its call and for the dependency. */
export interface FailureEvaluation {
  readonly failure: Failure;
  readonly outcome: Outcome;
  /** Why the call must not retry, however many attempts are left. */
  readonly giveUpReason?: GiveUpReason;
  /** The inner call that has already used its attempts on this failure. */
  readonly nestedCall?: GiveUpInfo;
}

/** `knownFailure` replaces the classification of `error`, where a driver knows better. */
export function evaluateFailure(
  policy: ResolvedPolicy,
  error: unknown,
  attempt: Attempt,
  knownFailure?: Failure,
): FailureEvaluation {
  const { retryNested } = policy.options;
  const { scope } = attempt;
  const classified = knownFailure ?? classifyFailure(error);
  const effects = scope?.observedEffects;
  // A mark applies only to the attempt that threw the error, which may have been the last of an inner call's attempts.
  const usesEffects = effects && (!hasUserMark(error, classified.kind) || scope.findExhaustedCall(error));
  const failure = adjustForRetry(usesEffects ? applyObservations(classified, error, effects) : classified, retryNested);
  const reason = getNonRetryableReason(policy, error, failure, attempt.number);
  const nestedCall = scope?.exhaustedCall && findNestedGiveUp(scope, error, classified);
  return {
    failure,
    // A rejection by an inner policy says nothing about the dependency.
    outcome: nestedCall?.attempts === 0 ? 'inconclusive' : getOutcome(failure, reason),
    giveUpReason: reason ?? (nestedCall && !retryNested ? 'nested' : undefined),
    nestedCall,
  };
}

/** An inner call's error is only the `cause` of a timeout, so the timeout is never `nested`. */
export function evaluateTimeout(policy: ResolvedPolicy, error: RetryTimeoutError, attempt: Attempt): FailureEvaluation {
  const { failure, giveUpReason } = evaluateFailure(policy, error, attempt);
  if (error.limit === 'totalTimeout') return { failure, outcome: 'failed', giveUpReason: 'total-timeout' };
  return { failure, outcome: 'failed', giveUpReason: giveUpReason === 'nested' ? undefined : giveUpReason };
}

/** A wrapper may have dropped the `cause`, so a vague error also counts after an inner call has used its attempts. */
function findNestedGiveUp(scope: Scope, error: unknown, failure: Failure): GiveUpInfo | undefined {
  const latest = scope.exhaustedCall!;
  const isVague = failure.kind === 'server' || isVagueFailure(failure, error);
  return scope.findExhaustedCall(error) ?? (isVague && latest.attempts > 0 ? latest : undefined);
}

export function classifyForRetry(error: unknown, retryNested = false): Failure {
  return adjustForRetry(classifyFailure(error), retryNested);
}

/** With `retryNested`, a failure is also retried if another service says that it has exhausted its own retries. */
function adjustForRetry(classified: Failure, retryNested: boolean): Failure {
  const failure = retryNested && classified.underlying ? { ...classified, kind: classified.underlying } : classified;
  // A server that failed on a POST or PATCH may have applied it first.
  const mayBeApplied = failure.kind === 'server' && (failure.method === 'POST' || failure.method === 'PATCH');
  return mayBeApplied ? { ...failure, kind: 'ambiguous' } : failure;
}

/** An `unknown` failure that the options exclude is taken for the caller's own error, not for the dependency's. */
function getOutcome({ kind, underlying }: Failure, reason: GiveUpReason | undefined): Outcome {
  if (kind === 'permanent' && !underlying) return 'healthy';
  return kind === 'aborted' || (kind === 'unknown' && reason) ? 'inconclusive' : 'failed';
}

/** In an aborted transaction, a fallback would hide from the transaction's owner that it must start again. */
export function allowsFallback(
  policy: ResolvedPolicy,
  error: unknown,
  failure: Failure,
  reason: GiveUpReason,
  attemptNumber: number,
): boolean {
  const { fallbackOn } = policy.options;
  const kind = getUnderlyingKind(failure);
  if (kind === 'aborted' || reason === 'aborted-transaction') return false;
  if (!fallbackOn) return kind !== 'permanent';
  return createMatcherTest(policy, error, failure, attemptNumber)('fallbackOn', fallbackOn, false);
}

function getBuiltInReason({ options }: ResolvedPolicy, { kind, method }: Failure): GiveUpReason | undefined {
  if (kind === 'permanent' || kind === 'quota') return 'not-retryable';
  return kind === 'ambiguous' && !options.idempotent && !IDEMPOTENT_METHODS.has(method) ? 'not-idempotent' : undefined;
}

/** Returns a function that tests whether any of the `matchers` of `option` matches. One that throws gives `resultOnError`. */
function createMatcherTest(policy: ResolvedPolicy, error: unknown, failure: Failure, attemptNumber: number) {
  const context = { kind: failure.kind, retryable: !getBuiltInReason(policy, failure), attempt: attemptNumber };
  return (option: string, matchers: readonly Matcher[], resultOnError: boolean): boolean =>
    matchers.some(
      (matcher) =>
        policy.invokeHookSafely(option, () => assertNotPromise(matcher(error, failure, context))) ?? resultOnError,
    );
}

/** Returns why `failure` must not be retried, or `undefined` if it may be. */
export function getNonRetryableReason(
  policy: ResolvedPolicy,
  error: unknown,
  failure: Failure,
  attemptNumber: number,
): GiveUpReason | undefined {
  const { retryOn, neverRetryOn } = policy.options;
  if (failure.kind === 'aborted') return 'aborted';
  const matchesAny = createMatcherTest(policy, error, failure, attemptNumber);
  if (matchesAny('neverRetryOn', neverRetryOn, true)) return 'never-retry-on';
  if (retryOn) return matchesAny('retryOn', retryOn, false) ? undefined : 'retry-on';
  return getBuiltInReason(policy, failure);
}

/** Returns the delay before the next attempt in milliseconds, or the limit that forbids that attempt. */
export function computeRetryDelay(
  policy: ResolvedPolicy,
  failure: Failure,
  progress: RetryProgress,
): number | GiveUpReason {
  const { options, runtime } = policy;
  const { usedAttemptCount, remainingTime, restrictions } = progress;
  const retryAfterMs = failure.retryAfter ?? 0;
  if (usedAttemptCount >= Math.min(options.maxAttempts, restrictions?.maxAttempts ?? Infinity)) return 'max-attempts';
  if (retryAfterMs > options.maxRetryAfter) return 'max-retry-after';

  const scheduledMs = computeBackoff(policy, failure, progress);
  const backoffMs = Math.floor(scheduledMs + (restrictions?.getExtraDelay(scheduledMs, 1) ?? 0));
  const minMs = retryAfterMs && Math.ceil(addRetryAfterJitter(runtime, options, retryAfterMs, remainingTime));
  return limitDelay(Math.max(backoffMs, minMs), remainingTime);
}

/** After a delay that included `appliedFactor`, returns what the directives that arrived during it add. */
export function computeDirectiveDelay(progress: RetryProgress, appliedFactor: number): number | GiveUpReason {
  const { restrictions } = progress;
  if (!restrictions) return 0;
  if (progress.usedAttemptCount >= restrictions.maxAttempts) return 'max-attempts';
  const delayMs = Math.floor(restrictions.getExtraDelay(progress.previousDelay, appliedFactor));
  return delayMs && limitDelay(delayMs, progress.remainingTime);
}

function limitDelay(delayMs: number, remainingMs: number): number | GiveUpReason {
  return delayMs < remainingMs ? Math.min(delayMs, MAX_TIMER_MS) : 'total-timeout';
}

function computeBackoff(policy: ResolvedPolicy, failure: Failure, progress: RetryProgress): number {
  const { options, runtime } = policy;
  const { backoff, maxDelay } = options;
  const { usedAttemptCount, previousDelay } = progress;
  const customMs =
    backoff && policy.invokeHookSafely('backoff', () => parseCustomDelay(backoff(usedAttemptCount, failure), maxDelay));
  return customMs ?? getRandomBetween(runtime, ...getDelayRange(options, usedAttemptCount, previousDelay));
}

function parseCustomDelay(result: number, maxDelay: number): number {
  return result > maxDelay ? maxDelay : Math.min(parseField(delaySchema, result, 'backoff', 'its result'), maxDelay);
}

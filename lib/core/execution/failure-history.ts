import { type Failure, getUnderlyingKind } from '../../classification/failure.js';
import { RETRIED_KINDS } from '../../classification/mark-failure.js';
import { getProperty } from '../../util/properties.js';
import type { AttemptScope } from '../context/attempt-scope.js';
import { IDEMPOTENT_METHODS } from '../context/observed-request.js';
import type { Scope } from '../context/scope.js';
import type { ResolvedPolicy } from '../policy/resolved-policy.js';
import type { GiveUpReason } from '../reasons.js';
import type { GiveUpInfo } from '../retry/give-up-registry.js';
import { allowsFallback, type FailureEvaluation, RESULT_REJECTED } from '../retry/retry-decision.js';
import type { Driver } from './driver.js';
import { type FailedCall, reportGiveUp } from './report.js';

/** The call, as its history sees it. */
export interface HistoryOwner {
  readonly policy: ResolvedPolicy;
  readonly driver: Omit<Driver<never>, 'startAttempt' | 'cancelAttempt'>;
  readonly parentScope: Scope | undefined;
  readonly attemptCount: number;
  readonly reliesOnKey: boolean;
}

/** What the failed attempts of one call add up to, and what the call tells others when it gives up. */
export class FailureHistory implements FailedCall {
  /** The latest error, and its failure. */
  error: unknown;
  failure: Failure | undefined;
  /** An attempt may have taken effect, and the dependency would not recognise a new call as its repeat. */
  hasAmbiguousAttempt = false;
  hasConsumedInput = false;
  hasEmitted = false;
  private nestedCall: GiveUpInfo | undefined;

  constructor(private readonly call: HistoryOwner) {}

  get policy(): ResolvedPolicy {
    return this.call.policy;
  }

  get attemptCount(): number {
    return this.call.attemptCount;
  }

  get self(): unknown {
    return this.call.driver.request.self;
  }

  /** The consumer has values, and would get them a second time from a retry or a fallback. */
  get wouldRepeatValues(): boolean {
    const { driver, policy } = this.call;
    return this.hasEmitted && driver.streamKind === 'single' && policy.options.resetAttemptsAfter === Infinity;
  }

  setError(error: unknown, failure: Failure, nestedCall?: GiveUpInfo): void {
    this.error = error;
    this.failure = failure;
    this.nestedCall = nestedCall;
  }

  /** Also tells the enclosing attempts what they could not learn from an error that a wrapper has replaced. */
  recordAttempt(scope: AttemptScope, error: unknown, { failure, nestedCall }: FailureEvaluation): void {
    const { parentScope, driver, reliesOnKey } = this.call;
    this.setError(error, failure, nestedCall);
    this.hasConsumedInput ||=
      scope.hasConsumedInput || Boolean(driver.request.oneShotInputs?.some((input) => input.wasRead()));
    const realError = parentScope && failure !== RESULT_REJECTED ? getRealError(error) : undefined;
    if (realError !== undefined) parentScope!.recordFailure(realError);
    if (getUnderlyingKind(failure) !== 'ambiguous' || IDEMPOTENT_METHODS.has(failure.method)) return;
    if (parentScope) scope.recordEffect(failure.evidence ?? 'an ambiguous failure of an inner call');
    this.hasAmbiguousAttempt ||= reliesOnKey;
  }

  /** The latest failure, unless it would hide that an earlier attempt may have taken effect. */
  getFinalFailure(): Failure {
    const failure = this.failure!;
    const hidesAmbiguity = this.hasAmbiguousAttempt && RETRIED_KINDS.includes(getUnderlyingKind(failure));
    return hidesAmbiguity ? { ...failure, kind: 'ambiguous' } : failure;
  }

  /** Reports the give-up, and gives the caller the fallback's result or the error. */
  deliverFailure(failure: Failure, reason: GiveUpReason): void {
    const { policy, driver, parentScope } = this.call;
    const { error, nestedCall } = this;
    const { fallback } = policy.options;
    const ownInfo = reportGiveUp(this, failure, reason);
    if (fallback && !this.wouldRepeatValues && allowsFallback(policy, error, failure, reason, this.attemptCount)) {
      return driver.runFallback(() => fallback.call(this.self, error, { args: driver.request.args ?? [], reason }));
    }
    const exhaustedCall = reason === 'nested' ? nestedCall : (ownInfo ?? nestedCall);
    if (exhaustedCall) parentScope?.recordExhaustedCall(error, exhaustedCall);
    if (this.hasConsumedInput) parentScope?.recordConsumedInput();
    driver.rejectCall(error);
  }
}

/** Returns the `cause` of a `RetryTimeoutError`, so that timeout errors form no chain, and any other error itself. */
export function getRealError(error: unknown): unknown {
  return getProperty(error, 'name') === 'RetryTimeoutError' ? getProperty(error, 'cause') : error;
}

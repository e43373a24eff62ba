import type { Failure } from '../../classification/failure.js';
import { isLockConflict } from '../../classification/lock-conflict.js';
import { noop } from '../callbacks.js';
import { asAttemptScope } from '../context/attempt-scope.js';
import { isInOpenTransaction } from '../context/open-transaction.js';
import type { Restrictions } from '../directives/restrictions.js';
import type { ResolvedOptions } from '../options/resolved-options.js';
import type { Partition } from '../policy/partition.js';
import type { GiveUpReason, Rejection } from '../reasons.js';
import { evaluateLateEffects } from '../retry/late-effects.js';
import type { BudgetedCall, Deferral } from '../retry/retry-budget.js';
import {
  classifyForRetry,
  computeDirectiveDelay,
  computeRetryDelay,
  RESULT_REJECTED,
  type RetryProgress,
} from '../retry/retry-decision.js';
import type { TimerEntry, Waiter } from '../runtime/timer-scheduler.js';
import type { Attempt } from './attempt.js';
import type { FailureHistory, HistoryOwner } from './failure-history.js';
import { reportRetry } from './report.js';

/** The call, as its scheduler sees it. */
export interface SchedulerOwner extends HistoryOwner {
  readonly partition: Partition;
  readonly history: FailureHistory;
  readonly attempt: Attempt | undefined;
  readonly remainingTime: number;
  readonly isSettled: boolean;
  readonly isCancelled: boolean;
  runInContext(step: () => unknown): void;
  chargeTime(durationMs: number): void;
  startAttempt(): void;
  /** Ends the call without a result, for a driver that stores the delay. */
  settle(): void;
  reject(rejection: Rejection): void;
  giveUp(reason: GiveUpReason): void;
}

/** Takes a call from a failed attempt to the next one: the delay, directives, the budget and `beforeRetry`. */
export class RetryScheduler implements BudgetedCall, RetryProgress, Waiter {
  previousDelay = 0;
  deferral: Deferral | undefined;
  private restoredAttemptCount = 0;
  private appliedDelayFactor = 1;
  private timerEntry: TimerEntry | undefined;
  private onWaitEnd: () => void = noop;

  constructor(private readonly call: SchedulerOwner) {}

  get options(): ResolvedOptions {
    return this.call.policy.options;
  }

  get attemptCount(): number {
    return this.call.attemptCount;
  }

  get usedAttemptCount(): number {
    return this.call.attemptCount - this.restoredAttemptCount;
  }

  get error(): unknown {
    return this.call.history.error;
  }

  get failure(): Failure {
    return this.call.history.failure!;
  }

  get remainingTime(): number {
    return this.call.remainingTime;
  }

  get restrictions(): Restrictions | undefined {
    return this.call.policy.state.getRestrictions(this.call.partition);
  }

  get holdsTransaction(): boolean {
    return (
      isInOpenTransaction() || (asAttemptScope(this.call.parentScope) !== undefined && isLockConflict(this.failure))
    );
  }

  /** Starts the delay before the next attempt, or gives up. `isWaived` exempts the failure from `maxAttempts`. */
  scheduleRetry(giveUpReason: GiveUpReason | undefined, isWaived: boolean | undefined): void {
    const { failure, call } = this;
    const policy = isWaived ? call.policy.withOptions({ maxAttempts: Infinity }) : call.policy;
    const delayMs = giveUpReason ?? computeRetryDelay(policy, failure, this);
    if (this.startDelay(delayMs)) reportRetry(call.history, failure, delayMs as number);
  }

  /** Continues after a delay that the driver has stored. The job's queue has paced it, so it needs no budget. */
  resume(): void {
    if (computeDirectiveDelay(this, Infinity) === 'max-attempts') this.call.giveUp('max-attempts');
    else this.retry();
  }

  /** Restores all attempts but the current one. */
  restoreAttempts(): void {
    this.restoredAttemptCount = this.call.attemptCount - 1;
    this.previousDelay = 0;
    this.deferral = undefined;
  }

  stopWaiting(): void {
    const { timerEntry, onWaitEnd } = this;
    if (!timerEntry) return;
    this.timerEntry = undefined;
    this.onWaitEnd = noop;
    this.call.policy.runtime.timers.remove(timerEntry);
    onWaitEnd();
  }

  handleTimeout(skippedMs: number): void {
    this.call.chargeTime(skippedMs);
    // A delay that shutdown has spared ends with an attempt, and not with another wait.
    if (this.call.policy.runtime.isShutDown) this.retry();
    else this.continueWith(() => this.handleDelayEnd());
  }

  handleShutdown(canKeepWaiting: boolean): void {
    if (canKeepWaiting && !this.call.driver.deferCall) return;
    this.continueWith(() => this.call.reject({ reason: 'shutdown' }));
  }

  retry(): void {
    this.continueWith(() => (this.options.beforeRetry ? this.runBeforeRetry() : this.startAttempt()));
  }

  deferRetry(delayMs: number, onEnd: () => void): void {
    this.timerEntry = this.call.policy.runtime.timers.add(this, 'delay', delayMs);
    this.onWaitEnd = onEnd;
  }

  deny(): void {
    this.continueWith(() => this.call.giveUp('budget'));
  }

  predictDelay(attemptCount: number, previousDelay: number): number | undefined {
    const usedAttemptCount = this.usedAttemptCount + attemptCount;
    const progress = { usedAttemptCount, previousDelay, remainingTime: Infinity, restrictions: this.restrictions };
    const delayMs = computeRetryDelay(this.call.policy, this.failure, progress);
    return typeof delayMs === 'number' ? delayMs : undefined;
  }

  /** Ends the current wait, and runs `step` in the caller's async context. */
  private continueWith(step: () => void): void {
    this.stopWaiting();
    this.call.runInContext(step);
  }

  /** Returns whether the call has a later attempt. Otherwise it has given up. */
  private startDelay(delayMs: number | GiveUpReason): boolean {
    const { call } = this;
    const { driver } = call;
    // A `backoff` function may have aborted the call.
    if (call.isSettled) return false;
    const reason = typeof delayMs === 'string' ? delayMs : this.getRetryBlocker(delayMs);
    if (reason) call.giveUp(reason);
    else if (driver.deferCall) {
      call.settle();
      driver.deferCall({ error: this.error, delayMs: delayMs as number });
    } else {
      this.previousDelay = delayMs as number;
      this.appliedDelayFactor = this.restrictions?.delayFactor ?? 1;
      this.deferRetry(this.previousDelay, noop);
    }
    return !reason;
  }

  private getRetryBlocker(delayMs: number): GiveUpReason | undefined {
    const { driver, history, policy, isCancelled } = this.call;
    if (driver.deferCall) return undefined;
    if (isCancelled) return 'aborted';
    if (policy.runtime.isShutDown) return 'shutdown';
    if (history.wouldRepeatValues) return 'already-emitted';
    return history.hasConsumedInput ? 'not-replayable' : driver.getRetryBlocker?.(delayMs, this.failure);
  }

  private handleDelayEnd(): void {
    const { policy, partition } = this.call;
    const { budget, circuitBreaker } = partition;
    const delayMs = computeDirectiveDelay(this, this.appliedDelayFactor);
    // Polling uses no budget, and a retry that the circuit breaker will reject need not wait for it.
    const needsBudget = this.failure !== RESULT_REJECTED && (circuitBreaker?.state ?? 'closed') === 'closed';
    if (delayMs !== 0) this.startDelay(delayMs);
    else if (budget && needsBudget) policy.runtime.services.requestRetry(budget, this);
    else this.retry();
  }

  /** The hook runs before the limiters, so that it can call the same policy without waiting for its own permit. */
  private startAttempt(): void {
    const { call, error, failure } = this;
    const late = evaluateLateEffects(call, error, failure);
    if (!late) return call.startAttempt();
    call.history.setError(error, late.failure);
    call.giveUp(late.reason);
  }

  private runBeforeRetry(): void {
    const { call } = this;
    const { beforeRetry, feature } = this.options;
    const { self, args = [] } = call.driver.request;
    const rejection = this.restrictions?.getRejection(feature);
    if (rejection) return call.reject(rejection);
    // Without a duration, only so that shutdown reaches the call.
    this.timerEntry = call.policy.runtime.timers.add(this, 'timeout', Infinity);
    Promise.try(() => beforeRetry!.call(self, { error: this.error, attempt: call.attemptCount, args })).then(
      () => call.isSettled || this.continueWith(() => this.startAttempt()),
      (error: unknown) => call.isSettled || this.handleHookFailure(error),
    );
  }

  private handleHookFailure(error: unknown): void {
    const { call } = this;
    // What the hook needs may have been closed, and a deferred call can run again after the restart.
    if (call.driver.deferCall && call.policy.runtime.isShutDown) return call.reject({ reason: 'shutdown' });
    call.history.setError(error, classifyForRetry(error));
    call.giveUp('hook-failed');
  }
}

import { isAbortedTransaction } from '../../classification/aborted-transaction.js';
import type { Failure } from '../../classification/failure.js';
import { isTimeoutFailure } from '../../classification/timeout.js';
import { addAbortTarget, removeAbortTarget } from '../../util/abort-targets.js';
import { assertNotPromise } from '../callbacks.js';
import { asAttemptScope, AttemptScope } from '../context/attempt-scope.js';
import '../context/register-observers.js';
import { type Cancellation, captureContext, getCurrentScope, type ScopeMember } from '../context/scope.js';
import { CallRejectedError, RetryResultError, RetryTimeoutError } from '../errors.js';
import type { Partition } from '../policy/partition.js';
import type { ResolvedPolicy } from '../policy/resolved-policy.js';
import type { GiveUpReason, Rejection } from '../reasons.js';
import { UNTIMED } from '../retry/retry-budget.js';
import { evaluateFailure, evaluateTimeout, type FailureEvaluation, RESULT_REJECTED } from '../retry/retry-decision.js';
import type { Timer } from '../runtime/clock.js';
import { AttemptGroup, type GroupOwner } from './attempt-group.js';
import type { AttemptTask } from './attempt-task.js';
import { Attempt } from './attempt.js';
import { CallMeter } from './call-meter.js';
import type { CallProgress, Driver } from './driver.js';
import { FailureHistory, getRealError } from './failure-history.js';
import { reportRejection } from './report.js';
import { RetryScheduler, type SchedulerOwner } from './retry-scheduler.js';

/** The state machine of one logical call, from its first attempt to its result. */
export class Call<T = unknown> implements GroupOwner<T>, SchedulerOwner, ScopeMember {
  /** Attempts that have started. */
  attemptCount = 0;
  readonly parentScope = getCurrentScope();
  private readonly context = captureContext();
  private state: 'attempting' | 'waiting' | 'streaming' | 'settled' = 'attempting';
  private readonly group = new AttemptGroup<T>(this);
  /** The latest attempt, or one that was created for the next task. */
  attempt: Attempt | undefined;
  /** The first attempt started before the call did, and cannot be rejected any more. */
  private isFirstAttemptRunning = false;
  /** Inherited from `parentScope`, and kept after that has closed. */
  private cancellation: Cancellation | undefined;
  private deadline: { time: number; readonly timer: Timer } | undefined;
  private retractPendingEffect: (() => void) | undefined;
  private readonly meter: CallMeter | undefined;
  /** Both are created on first use, because most calls never fail. */
  private lazyHistory: FailureHistory | undefined;
  private lazyScheduler: RetryScheduler | undefined;

  constructor(
    readonly policy: ResolvedPolicy,
    public partition: Partition,
    readonly driver: Driver<T>,
  ) {
    const { callObserver, clock } = policy.runtime;
    this.meter = callObserver && new CallMeter(callObserver, policy.options.name, clock);
  }

  get history(): FailureHistory {
    return (this.lazyHistory ??= new FailureHistory(this));
  }

  get usedAttemptCount(): number {
    return this.lazyScheduler?.usedAttemptCount ?? this.attemptCount;
  }

  get remainingTime(): number {
    return this.deadline ? this.deadline.time - this.policy.runtime.clock.now() : Infinity;
  }

  get isSettled(): boolean {
    return this.state === 'settled';
  }

  get isCancelled(): boolean {
    return this.cancellation !== undefined;
  }

  get reliesOnKey(): boolean {
    return this.driver.reliesOnKey ?? this.attempt?.hasKey ?? false;
  }

  /** Whether running the operation twice is harmless even without the call's key. */
  get isRepeatable(): boolean {
    return this.policy.options.idempotent && !this.reliesOnKey;
  }

  /** A read inside a write may be aborted until that write has had an observed effect. */
  get isAbortableRead(): boolean {
    return this.driver.isRead === true && !this.parentScope?.hasEffects;
  }

  /** `runningAttempt` has started already, so it waits for its permits, and is rejected only if it allows that. */
  start(runningAttempt?: Attempt): void {
    this.open();
    this.attempt = runningAttempt;
    this.isFirstAttemptRunning = runningAttempt !== undefined && !runningAttempt.isRejectable;
    this.startAttempt();
  }

  /** Continues a call that a driver deferred. `interruption` is the error or the rejection of `nextAttempt`. */
  resume({ nextAttempt, previousDelay, elapsedMs, error }: CallProgress, interruption?: Error | Rejection): void {
    this.open();
    this.chargeTime(elapsedMs);
    this.attempt = nextAttempt;
    this.attemptCount = nextAttempt.number - 1;
    this.scheduler.previousDelay = previousDelay;
    if (interruption)
      return 'reason' in interruption ? this.reject(interruption) : this.adoptAttempt(nextAttempt).fail(interruption);
    if (error === undefined) return this.startAttempt();
    this.history.setError(error, { kind: 'unknown' });
    this.scheduler.resume();
  }

  /** Takes over a running attempt of a call that is open in its partition, as after a failure on the fast path. */
  adoptAttempt(attempt: Attempt, hasEmitted = false): AttemptTask<T> {
    const task = this.group.createTask('initial');
    this.attemptCount = attempt.number;
    this.attempt = attempt;
    attempt.scope ??= this.createScope();
    task.start(attempt);
    this.joinScope();
    if (hasEmitted) task.moveTo((this.state = 'streaming'));
    return task;
  }

  startAttempt(): void {
    this.state = 'attempting';
    const task = this.group.createTask(this.attemptCount === 0 ? 'initial' : 'retry');
    task.admit();
    if (task.isQueued) this.recordPendingEffect();
  }

  /** The caller's signal has aborted, or an enclosing attempt or request was cancelled. */
  abort(reason: unknown): void {
    if (this.isSettled) return;
    const enclosingAttempt = this.isRepeatable ? undefined : asAttemptScope(this.parentScope);
    this.runInContext(() => {
      for (const task of this.group.tasks) {
        if (task.isRunning) enclosingAttempt?.recordEffect('an aborted inner attempt');
        else if (task.isActive) task.attempt.abort(reason);
      }
      this.cancel(reason);
      this.history.setError(reason, { kind: 'aborted' });
      this.deliverFailure({ kind: 'aborted' }, 'aborted');
    });
  }

  /** Ends the call without a result or an event, because the caller no longer waits for it. */
  cancel(reason: unknown): void {
    if (this.isSettled) return;
    this.settle();
    // A deferred call continues in a later run.
    if (!this.driver.deferCall) this.meter?.endCall('cancelled');
    for (const task of this.group.tasks) this.group.cancelTask(task, reason);
  }

  /** A running write, and each running step of it, is left to finish. Aborting it would leave it partly applied. */
  handleScopeCancellation(cancellation: Cancellation): void {
    const activeTasks = this.group.tasks.filter((task) => task.isActive);
    this.cancellation = cancellation;
    if (activeTasks.length > 0 && ((cancellation.allowsFirstAttempts && !this.isAbortableRead) || !this.isRepeatable)) {
      for (const task of activeTasks) task.attempt.scope!.cancel(cancellation.reason, true);
    } else if (!this.mayStartWhenCancelled) this.abort(cancellation.reason);
  }

  endIfCancelled(): boolean {
    // A sibling that is cancelled first can pass its permit to this call before the scope has notified it.
    const cancellation = (this.cancellation = this.parentScope?.cancellation ?? this.cancellation);
    const { signal } = this.driver.request;
    if (signal?.aborted) this.abort(signal.reason);
    else if (cancellation && !this.mayStartWhenCancelled && !this.group.tasks[0]?.isActive)
      this.abort(cancellation.reason);
    return this.isSettled;
  }

  /** After a real attempt the caller gets the error of that attempt, which may say that it took effect. */
  reject(rejection: Rejection): void {
    const { reason, retryAfter, fatal } = rejection;
    if (fatal) return this.fail(fatal.error, { kind: 'permanent' }, 'not-retryable');
    if (this.driver.deferCall) {
      this.cancel(undefined);
      reportRejection(this.policy, rejection);
      return this.driver.deferCall(rejection);
    }
    if (this.attemptCount > 0) return this.giveUp(reason);
    this.fail(
      new CallRejectedError(this.policy.options.name, reason, retryAfter),
      { kind: 'throttled', retryAfter },
      reason,
    );
  }

  /** `endedTask` has reported its outcome, so it is not aborted. */
  giveUp(reason: GiveUpReason, endedTask?: AttemptTask<T>): void {
    if (this.isSettled) return;
    this.settle();
    if (endedTask) this.group.endTask(endedTask);
    for (const task of this.group.tasks) this.group.cancelTask(task);
    this.deliverFailure(this.history.getFinalFailure(), reason);
  }

  settle(): void {
    this.close('settled');
  }

  runInContext(step: () => unknown): void {
    this.context.runInAsyncScope(step);
  }

  /** A delay counts in full even if the clock skipped it, or a call that only `totalTimeout` ends would spin. */
  chargeTime(durationMs: number): void {
    if (this.deadline) this.deadline.time -= durationMs;
  }

  handleAttemptAdmission(task: AttemptTask<T>): void {
    const { options, runtime } = this.policy;
    if (this.attempt?.number !== ++this.attemptCount) this.attempt = new Attempt(this.attempt);
    this.isFirstAttemptRunning = false;
    const scope = (this.attempt.scope ??= this.createScope());
    scope.hidesEffects = this.isRepeatable;
    if (this.deadline) scope.deadline = this.deadline.time;
    if (this.cancellation) scope.cancel(this.cancellation.reason, true);
    task.start(this.attempt);
    task.budgetStartedAt = this.partition.budget?.recordAttemptStart(this.isRetry) ?? UNTIMED;
    if (options.hedging && task.kind !== 'hedge') this.group.startHedging(options.hedging);
    this.meter?.startAttempt(task);
    const { attemptInterceptor } = runtime.services;
    if (attemptInterceptor)
      attemptInterceptor.startAttempt(this, task, this.driver.startAttempt.bind(this.driver, task));
    else this.driver.startAttempt(task);
  }

  handleAttemptRejection(task: AttemptTask<T>, rejection: Rejection): void {
    if (task.kind === 'hedge') this.group.cancelTask(task);
    else if (this.isFirstAttemptRunning) this.handleAttemptAdmission(task);
    else this.reject(rejection);
  }

  handleAttemptValue(task: AttemptTask<T>, value: T, isStream: boolean): boolean {
    if (this.policy.options.retryOnResult) this.runInContext(() => this.checkResult(task, value));
    if (!task.isRunning) return false;
    this.recordSuccess(task, isStream ? 'streaming' : 'settled');
    return true;
  }

  handleAttemptCompletion(task: AttemptTask<T>): void {
    if (task.isRunning) this.recordSuccess(task, 'settled');
    else this.settle();
    this.group.endTask(task);
  }

  handleAttemptFailure(task: AttemptTask<T>, error: unknown, evaluation?: FailureEvaluation): void {
    if (this.endIfCancelled()) return;
    this.reopenStream();
    if (this.driver.streamKind && task.hasLasted(this.policy.options.resetAttemptsAfter))
      this.scheduler.restoreAttempts();
    this.recordFailure(task, error, evaluation ?? evaluateFailure(this.policy, error, task.attempt));
  }

  handleAttemptTimeout(task: AttemptTask<T>, limit: RetryTimeoutError['limit']): void {
    const cause = task.attempt.scope!.lastFailure ?? getRealError(this.history.error);
    const error = new RetryTimeoutError(this.policy.options.name, limit, cause === undefined ? undefined : { cause });
    this.reopenStream();
    const stillRunning = this.group.stopTask(task);
    task.attempt.abort(error);
    this.recordFailure(task, error, evaluateTimeout(this.policy, error, task.attempt), stillRunning);
  }

  private get scheduler(): RetryScheduler {
    return (this.lazyScheduler ??= new RetryScheduler(this));
  }

  private get isRetry(): boolean {
    const failure = this.lazyHistory?.failure;
    return failure !== undefined && failure !== RESULT_REJECTED;
  }

  /** Once cancelled, only the first attempt of a remaining step of a running write may start. */
  private get mayStartWhenCancelled(): boolean {
    return this.attemptCount === 0 && (this.isFirstAttemptRunning || this.cancellation!.allowsFirstAttempts);
  }

  private createScope(): AttemptScope {
    const { parentScope, driver, deadline } = this;
    const { attemptTimeout, hedging } = this.policy.options;
    const canExpire = driver.request.signal || driver.streamKind || deadline || attemptTimeout !== Infinity || hedging;
    return new AttemptScope(parentScope, Boolean(canExpire || parentScope?.canExpire), this.isRepeatable);
  }

  private joinScope(): void {
    this.cancellation ??= this.parentScope?.cancellation;
    this.parentScope?.addMember(this);
  }

  /** A waiting write outlives an enclosing attempt that fails meanwhile, so a retry of that attempt would repeat it. */
  private recordPendingEffect(): void {
    if (this.isRepeatable) return;
    this.retractPendingEffect ??= asAttemptScope(this.parentScope)?.recordEffect('an inner call in progress');
  }

  private open(): void {
    const { options, runtime } = this.policy;
    const { totalTimeout } = options;
    this.state = 'attempting';
    this.partition.openCall();
    this.partition.budget?.recordArrival();
    this.joinScope();
    if (this.driver.request.signal) addAbortTarget(this.driver.request.signal, this);
    if (totalTimeout === Infinity) return;
    const timer = runtime.clock.setTimer(totalTimeout, Call.handleTotalTimeout, this);
    this.deadline = { time: runtime.clock.now() + totalTimeout, timer };
  }

  /** A stream that fails after its first value is an open call again. */
  private reopenStream(): void {
    if (this.state !== 'streaming') return;
    this.history.hasEmitted = true;
    // The partition may have been evicted while the stream was not counted in it.
    this.partition = this.policy.state.getPartition(this.partition.key);
    this.open();
  }

  /** The call has its result, so it has no timer and is not open in its partition. A stream can still be cancelled. */
  private close(state: 'streaming' | 'settled'): void {
    const wasOpen = this.state === 'attempting' || this.state === 'waiting';
    const { signal } = this.driver.request;
    this.state = state;
    this.retractPendingEffect?.();
    this.retractPendingEffect = undefined;
    this.lazyScheduler?.stopWaiting();
    this.group.stopHedging();
    if (this.deadline) this.policy.runtime.clock.clearTimer(this.deadline.timer);
    this.deadline = undefined;
    if (state === 'settled') this.parentScope?.removeMember(this);
    if (state === 'settled' && signal) removeAbortTarget(signal, this);
    if (wasOpen) this.partition.closeCall();
  }

  private checkResult(task: AttemptTask<T>, value: T): void {
    const { retryOnResult, name } = this.policy.options;
    try {
      if (!assertNotPromise(retryOnResult!(value))) return;
    } catch (error) {
      return this.fail(error, { kind: 'permanent' }, 'hook-failed', task);
    }
    this.recordFailure(task, new RetryResultError(name, value), { failure: RESULT_REJECTED, outcome: 'inconclusive' });
  }

  private recordSuccess(task: AttemptTask<T>, state: 'streaming' | 'settled'): void {
    this.meter?.endWithSuccess(task);
    task.moveTo(state);
    this.close(state);
    this.group.selectWinner(task);
    if (state === 'streaming') task.releasePermits('healthy');
    else task.finish('healthy');
    this.partition.recordSuccess(task.budgetStartedAt, this.isRetry);
  }

  private recordFailure(
    task: AttemptTask<T>,
    error: unknown,
    evaluation: FailureEvaluation,
    stillRunning?: Promise<unknown>,
  ): void {
    // A predicate or an abort listener may have ended the call.
    if (this.isSettled) return task.finish('inconclusive', stillRunning);
    const { isRetry, partition, group } = this;
    const { failure } = evaluation;
    if (isRetry && isAbortedTransaction(failure)) return this.giveUp('aborted-transaction', task);
    // One caller's deadline must not open a circuit that all callers share.
    const outcome = this.cancellation ? 'inconclusive' : evaluation.outcome;
    const isLastTask = group.tasks.every((other) => other === task);
    task.failure = failure;
    this.meter?.endFailedAttempt(task, failure.kind);
    this.history.recordAttempt(task.attempt.scope!, error, evaluation);
    if (isLastTask) this.state = 'waiting';
    group.stopHedging();
    void group.stopTask(task);
    task.finish(outcome, stillRunning);
    if (outcome === 'healthy') partition.recordSuccess(task.budgetStartedAt, isRetry);
    if (outcome === 'failed') partition.recordFailure(task.budgetStartedAt, isRetry, isTimeoutFailure(error, failure));
    const isWaived = this.driver.waiveAttempt?.(evaluation);
    if (isLastTask && !this.isSettled) this.scheduler.scheduleRetry(evaluation.giveUpReason, isWaived);
    if (this.state === 'waiting') this.recordPendingEffect();
  }

  private fail(error: unknown, failure: Failure, reason: GiveUpReason, endedTask?: AttemptTask<T>): void {
    if (this.isSettled) return;
    this.history.setError(error, failure);
    this.giveUp(reason, endedTask);
  }

  private deliverFailure(failure: Failure, reason: GiveUpReason): void {
    // An attempt that started before the call did has no task to close its scope.
    if (this.attemptCount === 0) this.attempt?.scope?.close();
    this.meter?.endWithFailure(failure.kind, this.attemptCount);
    this.history.deliverFailure(failure, reason);
  }

  private static handleTotalTimeout<T>(this: void, call: Call<T>): void {
    const { tasks } = call.group;
    call.runInContext(() => {
      if (tasks.length === 0) call.reject({ reason: 'total-timeout' });
      for (const task of tasks) {
        if (task.isRunning) call.handleAttemptTimeout(task, 'totalTimeout');
        else if (task.isQueued) task.reject({ reason: 'total-timeout' });
      }
    });
  }
}

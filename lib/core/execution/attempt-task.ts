import type { Failure } from '../../classification/failure.js';
import type { HeaderMap } from '../../classification/retry-after.js';
import type { Scope } from '../context/scope.js';
import type { RetryTimeoutError } from '../errors.js';
import type { AttemptKind, Limiter, LimiterTask, Outcome } from '../limiters/limiter.js';
import type { RatePermit } from '../limiters/rate-limit/rate-permit.js';
import type { ResolvedOptions } from '../options/resolved-options.js';
import type { Partition } from '../policy/partition.js';
import type { ResolvedPolicy } from '../policy/resolved-policy.js';
import type { Rejection } from '../reasons.js';
import { UNTIMED } from '../retry/retry-budget.js';
import type { FailureEvaluation } from '../retry/retry-decision.js';
import type { Timer } from '../runtime/clock.js';
import type { TimerEntry, Waiter, WaitKind } from '../runtime/timer-scheduler.js';
import type { Attempt } from './attempt.js';

/** The call, as its attempts see it. */
export interface AttemptOwner<T> {
  readonly policy: ResolvedPolicy;
  readonly partition: Partition;
  readonly remainingTime: number;
  readonly driver: LimiterTask['driver'];
  readonly parentScope: Scope | undefined;
  runInContext(step: () => unknown): void;
  chargeTime(durationMs: number): void;
  /** Ends the call if it has been cancelled, and returns whether it did. */
  endIfCancelled(): boolean;
  handleAttemptAdmission(task: AttemptTask<T>): void;
  handleAttemptRejection(task: AttemptTask<T>, rejection: Rejection): void;
  handleAttemptValue(task: AttemptTask<T>, value: T, isStream: boolean): boolean;
  handleAttemptCompletion(task: AttemptTask<T>): void;
  handleAttemptFailure(task: AttemptTask<T>, error: unknown, evaluation?: FailureEvaluation): void;
  handleAttemptTimeout(task: AttemptTask<T>, limit: RetryTimeoutError['limit']): void;
}

/** One attempt: its admission through the limiters, its timeout and its permits. */
export class AttemptTask<T = unknown> implements LimiterTask, Waiter {
  /** Set when the attempt starts. */
  attempt!: Attempt;
  /** The driver's reference to the operation, such as a promise or a subscription. */
  handle: unknown;
  failure: Failure | undefined;
  /** The start time, if the budget measures this attempt. */
  budgetStartedAt = UNTIMED;
  ratePermit: RatePermit | undefined;
  concurrencyPermit: object | undefined;
  /** Another attempt of the call succeeded first. */
  hasLost = false;
  /** Only a stream is `streaming`: it has emitted a value, and can still fail. */
  private state: 'queued' | 'running' | 'streaming' | 'settled' = 'queued';
  /** The first `permitCount` limiters of the partition have granted this task. */
  private permitCount = 0;
  /** The limiter whose permit a stream keeps after its first value. */
  private streamLimiter: Limiter | undefined;
  /** Counts this task as a stream, so that eviction does not drop the limiter of its concurrency permit. */
  private streamPartition: Partition | undefined;
  private queue: { entry: TimerEntry; onTimeout: (task: LimiterTask) => void } | undefined;
  private timer: Timer | undefined;
  /** Set only if an option needs it, because reading the clock is slow. */
  private startedAt = 0;

  constructor(
    private readonly owner: AttemptOwner<T>,
    readonly kind: AttemptKind,
  ) {}

  get options(): ResolvedOptions {
    return this.owner.policy.options;
  }

  get remainingTime(): number {
    return this.owner.remainingTime;
  }

  get driver(): LimiterTask['driver'] {
    return this.owner.driver;
  }

  get hasStarted(): boolean {
    return this.attempt !== undefined;
  }

  get inheritedDeadline(): number {
    const { parentScope } = this.owner;
    return parentScope?.isOpen ? parentScope.nearestDeadline : Infinity;
  }

  get responseHeaders(): HeaderMap | undefined {
    return (this.attempt as Attempt | undefined)?.scope?.observedEffects?.lastCompletedRequest?.headers;
  }

  get isQueued(): boolean {
    return this.state === 'queued';
  }

  get isRunning(): boolean {
    return this.state === 'running';
  }

  get isActive(): boolean {
    return this.state === 'running' || this.state === 'streaming';
  }

  /** Acquires the missing permits. It runs again after each queue, so that a directive or an abort reaches the task. */
  admit(): void {
    const { owner } = this;
    const { policy, partition } = owner;
    if (owner.endIfCancelled()) return;
    const rejection =
      policy.state.getRestrictions(partition)?.getRejection(policy.options.feature) ??
      policy.runtime.services.attemptInterceptor?.getRejection(owner);
    if (rejection) return owner.handleAttemptRejection(this, rejection);
    for (; this.permitCount < partition.limiters.length; this.permitCount++) {
      const limiter = partition.limiters[this.permitCount]!;
      const decision = limiter.acquire(this);
      if (decision === 'queued') return;
      if (decision !== 'granted') return owner.handleAttemptRejection(this, decision);
      // A listener of the limiter's event may have aborted the call.
      if (this.state === 'settled') return limiter.release(this, 'inconclusive');
    }
    owner.handleAttemptAdmission(this);
  }

  findEnclosingPermit(isMatch: (permit: object) => boolean): object | undefined {
    let scope = this.owner.parentScope;
    while (scope && !(scope.permit && isMatch(scope.permit))) scope = scope.enclosingScope;
    return scope?.permit;
  }

  startQueueTimer(kind: WaitKind, durationMs: number, onTimeout: (task: LimiterTask) => void): void {
    const { timers, isShutDown } = this.owner.policy.runtime;
    if (this.queue) timers.remove(this.queue.entry);
    this.queue = { entry: timers.add(this, kind, isShutDown && kind === 'delay' ? 0 : durationMs), onTimeout };
  }

  handleTimeout(skippedMs: number): void {
    this.owner.chargeTime(skippedMs);
    this.queue!.onTimeout(this);
  }

  handleShutdown(canKeepWaiting: boolean): void {
    // A job loses nothing by going back to its own queue.
    if (canKeepWaiting && !this.driver.deferCall) return;
    this.reject({ reason: 'shutdown' });
  }

  grant(): void {
    this.leaveQueue();
    const earlierLimiters = this.owner.partition.limiters.slice(0, this.permitCount++);
    this.owner.runInContext(() => {
      if (earlierLimiters.some((limiter) => limiter.isPermitValid?.(this) === false))
        this.releasePermits('inconclusive');
      if (this.state === 'queued') this.admit();
    });
  }

  reject(rejection: Rejection): void {
    this.leaveQueue();
    this.owner.runInContext(() => this.owner.handleAttemptRejection(this, rejection));
  }

  start(attempt: Attempt): void {
    const { options, runtime } = this.owner.policy;
    this.attempt = attempt;
    attempt.ratePermit ??= this.ratePermit;
    this.state = 'running';
    if (options.resetAttemptsAfter !== Infinity) this.startedAt = runtime.clock.now();
    if (this.concurrencyPermit) attempt.scope!.permit = this.concurrencyPermit;
    if (options.attemptTimeout === Infinity) return;
    this.timer = runtime.clock.setTimer(options.attemptTimeout, AttemptTask.timeOut, this);
    attempt.scope!.deadline = Math.min(attempt.scope!.deadline, runtime.clock.now() + options.attemptTimeout);
  }

  /** Called by the driver of a stream whenever it starts to wait for the next value. */
  startIdleTimer(): void {
    const { options, runtime } = this.owner.policy;
    if (options.idleTimeout === Infinity || this.state !== 'streaming') return;
    this.stopTimer();
    this.timer = runtime.clock.setTimer(options.idleTimeout, AttemptTask.timeOut, this);
  }

  hasLasted(durationMs: number): boolean {
    return durationMs !== Infinity && this.owner.policy.runtime.clock.now() - this.startedAt >= durationMs;
  }

  /** Reports the operation's result. Returns whether it is the call's result, which the driver then delivers. */
  succeed(value: T): boolean {
    return this.state === 'running' && this.owner.handleAttemptValue(this, value, false);
  }

  /** Reports a value of a stream. Returns whether the driver must deliver it. */
  emit(value: T): boolean {
    if (this.state !== 'streaming') return this.state === 'running' && this.owner.handleAttemptValue(this, value, true);
    this.stopTimer();
    return true;
  }

  /** Reports the end of a stream. Returns whether the driver must deliver it. */
  complete(): boolean {
    if (!this.isActive) return false;
    this.owner.handleAttemptCompletion(this);
    return true;
  }

  /** Reports the operation's error, and its `evaluation` if the driver has one. */
  fail(error: unknown, evaluation?: FailureEvaluation): void {
    if (this.isActive) this.owner.handleAttemptFailure(this, error, evaluation);
  }

  /** Stops the task's timers. The caller then releases the permits, once the call's own state is consistent. */
  moveTo(state: 'streaming' | 'settled'): void {
    this.state = state;
    this.leaveQueue();
    this.stopTimer();
    if (state !== 'streaming') return;
    // `attemptTimeout` and `totalTimeout` end with the first value.
    this.attempt.scope!.deadline = Infinity;
    if (this.concurrencyPermit) (this.streamPartition = this.owner.partition).openStream();
  }

  /** Releases the permits, and closes the scope once the operation has ended. */
  finish(outcome: Outcome, stillRunning?: Promise<unknown>): void {
    const scope = (this.attempt as Attempt | undefined)?.scope;
    const { streamLimiter, streamPartition } = this;
    this.streamLimiter = this.streamPartition = undefined;
    this.releasePermits(outcome, stillRunning);
    streamLimiter?.release(this, 'inconclusive', stillRunning);
    streamPartition?.closeStream();
    if (stillRunning) void stillRunning.then(() => scope?.close());
    else scope?.close();
  }

  /** In the order of acquisition, so that every limiter has the outcome before a freed permit admits another task. */
  releasePermits(outcome: Outcome, stillRunning?: Promise<unknown>): void {
    const { permitCount } = this;
    const { limiters } = this.owner.partition;
    this.permitCount = 0;
    for (let index = 0; index < permitCount; index++) {
      const limiter = limiters[index]!;
      if (this.state === 'streaming' && limiter.isHeldWhileStreaming) this.streamLimiter = limiter;
      else limiter.release(this, outcome, stillRunning);
    }
  }

  private stopTimer(): void {
    if (this.timer) this.owner.policy.runtime.clock.clearTimer(this.timer);
    this.timer = undefined;
  }

  private leaveQueue(): void {
    if (!this.queue) return;
    this.owner.policy.runtime.timers.remove(this.queue.entry);
    this.queue = undefined;
    this.owner.partition.limiters[this.permitCount]!.dequeue?.(this);
  }

  private static timeOut<T>(this: void, task: AttemptTask<T>): void {
    task.owner.runInContext(() =>
      task.owner.handleAttemptTimeout(task, task.state === 'streaming' ? 'idleTimeout' : 'attemptTimeout'),
    );
  }
}

import type { AttemptKind } from '../limiters/limiter.js';
import { type HedgingOptions, HedgingState } from '../retry/hedging.js';
import type { Timer } from '../runtime/clock.js';
import { type AttemptOwner, AttemptTask } from './attempt-task.js';
import type { Driver } from './driver.js';

const NO_TASKS: readonly never[] = [];
const MAX_RECHECK_DELAY_MS = 60_000;

/** The call, as its group of attempts sees it. */
export interface GroupOwner<T> extends AttemptOwner<T> {
  readonly driver: Driver<T>;
  readonly attemptCount: number;
  readonly usedAttemptCount: number;
  readonly isRepeatable: boolean;
  readonly isCancelled: boolean;
}

/** The hedging of one attempt. */
interface HedgeRound {
  readonly options: HedgingOptions;
  readonly state: HedgingState;
  readonly startedAt: number;
  hedgeCount: number;
  lastHedgeDelayMs: number;
  timer: Timer | undefined;
  isStopped: boolean;
}

/** The tasks of a call that have not ended: one attempt, and the hedges that the group starts for it. */
export class AttemptGroup<T> {
  /** Replaced and not changed, so that it can be iterated while tasks end. */
  tasks: readonly AttemptTask<T>[] = NO_TASKS;
  private round: HedgeRound | undefined;

  constructor(private readonly call: GroupOwner<T>) {}

  createTask(kind: AttemptKind): AttemptTask<T> {
    const task = new AttemptTask(this.call, kind);
    this.tasks = kind === 'hedge' ? [...this.tasks, task] : [task];
    return task;
  }

  /** Stops listening to the operation, and returns it if it may still be running. The task keeps its permits. */
  stopTask(task: AttemptTask<T>): Promise<unknown> | undefined {
    const { tasks } = this;
    this.tasks = tasks.length === 1 && tasks[0] === task ? NO_TASKS : tasks.filter((other) => other !== task);
    task.moveTo('settled');
    return this.call.driver.cancelAttempt(task);
  }

  /** For a task whose operation has ended. */
  endTask(task: AttemptTask<T>): void {
    void this.stopTask(task);
    task.finish('inconclusive');
  }

  cancelTask(task: AttemptTask<T>, reason?: unknown): void {
    const wasRunning = task.isRunning;
    const stillRunning = this.stopTask(task);
    if (wasRunning) task.attempt.abort(reason);
    task.finish('inconclusive', stillRunning);
  }

  selectWinner(winner: AttemptTask<T>): void {
    const { round } = this;
    if (!round) return;
    // A hedge's own duration, or each stall would raise the automatic delay further.
    const isHedge = winner.kind === 'hedge';
    round.state.recordSuccess(round.options, this.getElapsedMs(round) - (isHedge ? round.lastHedgeDelayMs : 0));
    if (isHedge || round.hedgeCount > 0) round.state.recordWinner(isHedge);
    for (const task of this.tasks) {
      task.hasLost = task !== winner;
      if (task.hasLost) this.cancelTask(task);
    }
  }

  startHedging(options: HedgingOptions): void {
    const { partition, policy } = this.call;
    const state = (partition.hedging ??= new HedgingState(options));
    const startedAt = policy.runtime.clock.now();
    this.round = { options, state, startedAt, hedgeCount: 0, lastHedgeDelayMs: 0, timer: undefined, isStopped: false };
    this.scheduleHedge(this.round, state.getDelay(options));
  }

  stopHedging(): void {
    const { round } = this;
    if (!round || round.isStopped) return;
    round.isStopped = true;
    if (round.timer) this.call.policy.runtime.clock.clearTimer(round.timer);
  }

  private get canHedge(): boolean {
    const { policy, partition, driver, isRepeatable, usedAttemptCount } = this.call;
    const maxAttempts = Math.min(
      policy.options.maxAttempts,
      policy.state.getRestrictions(partition)?.maxAttempts ?? Infinity,
    );
    const isSafe = isRepeatable && driver.allowsHedging !== false && !driver.request.oneShotInputs;
    return isSafe && usedAttemptCount < maxAttempts && !policy.runtime.isShutDown && !partition.budget?.isExhausted;
  }

  private getElapsedMs({ startedAt }: HedgeRound): number {
    return this.call.policy.runtime.clock.now() - startedAt;
  }

  private scheduleHedge(round: HedgeRound, delayMs: number): void {
    if (delayMs === Infinity || round.isStopped) return;
    const start = (): void => this.call.runInContext(() => this.startHedge(round));
    round.timer = this.call.policy.runtime.clock.setTimer(delayMs, start, undefined);
  }

  private startHedge(round: HedgeRound): void {
    const { call } = this;
    const { options, state } = round;
    if (call.isCancelled || !this.canHedge) return;
    const delay = Math.round(this.getElapsedMs(round));
    // Other calls may earn a token meanwhile. Doubling the time keeps the number of checks logarithmic.
    if (!state.hasToken) return this.scheduleHedge(round, Math.min(delay + 1, MAX_RECHECK_DELAY_MS));
    const task = this.createTask('hedge');
    round.lastHedgeDelayMs = delay;
    task.admit();
    if (task.isQueued) this.cancelTask(task);
    if (!task.hasStarted) return;
    state.recordHedge();
    call.policy.runtime.emit({ type: 'hedge', policy: call.policy.options.name, attempt: task.attempt.number, delay });
    if (++round.hedgeCount < options.maxHedges) this.scheduleHedge(round, state.getDelay(options));
  }
}

import { PRIORITY_RANKS } from '../priority.js';
import type { Clock } from '../runtime/clock.js';
import type { Limiter, LimiterDecision, LimiterStats, LimiterTask, Outcome } from './limiter.js';
import { WaitQueue } from './wait-queue.js';

export interface ConcurrencySettings {
  readonly limit: number;
  readonly queue: number;
  readonly maxWait: number;
  readonly releaseOn: 'end' | 'first-value';
}

/** A task can finish in time if its caller's deadline is at least this many average attempts away. */
const DURATION_MARGIN = 2;
const DURATION_EWMA_WEIGHT = 0.1;
/** Calls inside a running attempt may wait for its permit even if the queue is full, up to this number. */
const MAX_INNER_TASKS = 10_000;

/** The right to run one attempt. Its holder delegates it to one inner call at a time, which would otherwise deadlock. */
class Permit {
  isReleased = false;
  isDelegated = false;
  /** Queued tasks of calls inside the holder. */
  innerTasks: WaitQueue<LimiterTask> | undefined;

  constructor(
    readonly limiter: ConcurrencyLimiter,
    readonly parentPermit: Permit | undefined,
    /** Set only if the task has a deadline, because reading the clock is slow. */
    readonly grantedAt: number | undefined,
  ) {}
}

function rejectOnTimeout(task: LimiterTask): void {
  task.reject({ reason: 'queue-timeout' });
}

/**
 * First attempts precede retries. With a rate limit, priority comes first: the backlog waits here, so the rate limiter
 * could reorder only the few tasks that hold a permit.
 */
function getQueueIndex({ kind, options }: LimiterTask): number {
  return 2 * (options.rateLimit ? PRIORITY_RANKS[options.priority] : 0) + (kind === 'initial' ? 0 : 1);
}

/** Limits the attempts that run at the same time. */
export class ConcurrencyLimiter implements Limiter {
  readonly isHeldWhileStreaming: boolean;
  private runningCount = 0;
  /** The queues, in the order in which they get a free permit. Each is created when it is first needed. */
  private readonly queues: (WaitQueue<LimiterTask> | undefined)[] = [];
  /** Tasks that cannot finish before their caller's deadline. They are not rejected, since it may not await them. */
  private readonly lateTasks = new WaitQueue<LimiterTask>();
  private readonly parentPermitByTask = new Map<LimiterTask, Permit>();
  private averageDurationMs = 0;
  private isGranting = false;

  constructor(
    private readonly options: ConcurrencySettings,
    private readonly services: { readonly clock: Clock },
  ) {
    this.isHeldWhileStreaming = options.releaseOn === 'end';
  }

  acquire(task: LimiterTask): LimiterDecision {
    if (this.runningCount < this.options.limit && this.queuedCount === 0) return this.issuePermit(task, undefined);
    const parentPermit = task.findEnclosingPermit(
      (permit) => (permit as Permit).limiter === this && !(permit as Permit).isReleased,
    ) as Permit | undefined;
    if (parentPermit && !parentPermit.isDelegated) return this.issuePermit(task, parentPermit);
    const hasInnerCapacity = parentPermit && (parentPermit.innerTasks?.length ?? 0) < MAX_INNER_TASKS;
    if (this.queuedCount >= this.options.queue && !hasInnerCapacity) return { reason: 'queue-full' };
    (this.queues[getQueueIndex(task)] ??= new WaitQueue()).push(task);
    if (parentPermit) {
      (parentPermit.innerTasks ??= new WaitQueue()).push(task);
      this.parentPermitByTask.set(task, parentPermit);
    }
    task.startQueueTimer('timeout', this.options.maxWait, rejectOnTimeout);
    return 'queued';
  }

  dequeue(task: LimiterTask): void {
    this.queues[getQueueIndex(task)]?.remove(task);
    this.lateTasks.remove(task);
    this.parentPermitByTask.get(task)?.innerTasks!.remove(task);
    this.parentPermitByTask.delete(task);
  }

  /** A cancelled operation still loads the dependency, so it keeps its permit until it settles, or for `maxWait`. */
  release(task: LimiterTask, outcome: Outcome, stillRunning?: Promise<unknown>): void {
    const permit = task.concurrencyPermit as Permit;
    const { clock } = this.services;
    if (outcome === 'healthy' && permit.grantedAt !== undefined) {
      const weight = this.averageDurationMs === 0 ? 1 : DURATION_EWMA_WEIGHT;
      this.averageDurationMs += weight * (clock.now() - permit.grantedAt - this.averageDurationMs);
    }
    if (!stillRunning) return this.freePermit(permit);
    const freeOnce = (): void => {
      if (permit.isReleased) return;
      clock.clearTimer(timer);
      this.freePermit(permit);
    };
    const timer = clock.setTimer(this.options.maxWait, freeOnce, undefined);
    timer.unref?.();
    void stillRunning.then(freeOnce);
  }

  addStats(stats: LimiterStats): void {
    const { running = 0, queued = 0 } = stats.concurrency ?? {};
    stats.concurrency = { running: running + this.runningCount, queued: queued + this.queuedCount };
  }

  private get queuedCount(): number {
    return this.queues.reduce((count, queue) => count + (queue?.length ?? 0), this.lateTasks.length);
  }

  private issuePermit(task: LimiterTask, parentPermit: Permit | undefined): 'granted' {
    if (parentPermit) parentPermit.isDelegated = true;
    else this.runningCount++;
    const grantedAt = task.inheritedDeadline === Infinity ? undefined : this.services.clock.now();
    task.concurrencyPermit = new Permit(this, parentPermit, grantedAt);
    return 'granted';
  }

  private freePermit(permit: Permit): void {
    const { parentPermit } = permit;
    permit.isReleased = true;
    // The inner call outlives the holder, and frees the permit when it ends.
    if (permit.isDelegated) return;
    if (!parentPermit) {
      this.runningCount--;
      return this.grantQueuedTasks();
    }
    parentPermit.isDelegated = false;
    if (parentPermit.isReleased) return this.freePermit(parentPermit);
    const innerTask = parentPermit.innerTasks?.first;
    if (!innerTask) return;
    this.issuePermit(innerTask, parentPermit);
    innerTask.grant();
  }

  private grantQueuedTasks(): void {
    // A synchronous stream ends inside `grant`. Looping here instead of recursing keeps the stack flat.
    if (this.isGranting) return;
    this.isGranting = true;
    while (this.runningCount < this.options.limit && this.queuedCount > 0) {
      let task: LimiterTask | undefined;
      for (const queue of this.queues) task ??= queue && this.findTimelyTask(queue);
      task ??= this.lateTasks.first!;
      this.issuePermit(task, undefined);
      task.grant();
    }
    this.isGranting = false;
  }

  private findTimelyTask(queue: WaitQueue<LimiterTask>): LimiterTask | undefined {
    for (let task = queue.first; task; task = queue.first) {
      const { inheritedDeadline } = task;
      if (inheritedDeadline === Infinity) return task;
      if (inheritedDeadline - this.services.clock.now() >= this.averageDurationMs * DURATION_MARGIN) {
        // While tasks are late, the newest goes first. Otherwise the backlog would delay every task after the overload.
        const newest = queue.last!;
        return this.lateTasks.length > 0 && newest.inheritedDeadline > inheritedDeadline ? newest : task;
      }
      queue.remove(task);
      this.lateTasks.push(task);
    }
    return undefined;
  }
}

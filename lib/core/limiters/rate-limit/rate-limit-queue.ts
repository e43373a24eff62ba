import { type Priority, PRIORITY_RANKS } from '../../priority.js';
import type { LimiterTask } from '../limiter.js';
import { WaitQueue } from '../wait-queue.js';
import type { Costs } from './gcra.js';

interface Level {
  readonly tasks: WaitQueue<LimiterTask>;
  /** The total cost of the tasks of this and all higher priorities. */
  readonly cumulativeCosts: number[];
}

/** Waiting tasks, by priority and then in order of arrival. Every operation but `getCosts` takes constant time. */
export class RateLimitQueue {
  length = 0;
  private readonly levels: Level[];

  constructor(limitCount: number) {
    this.levels = Object.keys(PRIORITY_RANKS).map(() => ({
      tasks: new WaitQueue(),
      cumulativeCosts: new Array<number>(limitCount).fill(0),
    }));
  }

  get first(): LimiterTask | undefined {
    return this.levels.find(({ tasks }) => tasks.length > 0)?.tasks.first;
  }

  push(task: LimiterTask): void {
    this.levels[PRIORITY_RANKS[task.options.priority]]!.tasks.push(task);
    this.addToTotals(task, 1);
  }

  remove(task: LimiterTask): void {
    this.levels[PRIORITY_RANKS[task.options.priority]]!.tasks.remove(task);
    this.addToTotals(task, -1);
  }

  /** The total cost of the tasks that a new task with `priority` would wait for. */
  getCostsAhead(priority: Priority): Costs {
    return this.levels[PRIORITY_RANKS[priority]]!.cumulativeCosts;
  }

  *getCosts(): Generator<Costs> {
    for (const { tasks } of this.levels) for (const task of tasks) yield task.ratePermit!.estimates;
  }

  private addToTotals({ options, ratePermit }: LimiterTask, sign: 1 | -1): void {
    this.length += sign;
    for (const { cumulativeCosts } of this.levels.slice(PRIORITY_RANKS[options.priority])) {
      // Resetting an empty queue discards the rounding errors of fractional costs.
      ratePermit!.estimates.forEach(
        (cost, index) => (cumulativeCosts[index] = this.length && cumulativeCosts[index]! + sign * cost),
      );
    }
  }
}

/** One limit in the units of the algorithm. Times are milliseconds. */
export interface Rate {
  /** Identifies the limit within its policy. It stays the same when `limit` or `burst` is changed. */
  readonly id: string;
  /** The emission interval: the time that one unit of cost takes up. */
  readonly unitMs: number;
  /** How far ahead of the schedule an attempt may start. */
  readonly burstMs: number;
  /** How far behind the schedule an attempt may start without moving it, so that late timers cost no throughput. */
  readonly toleranceMs: number;
}

/** One number for each `Rate`, in the same order. */
export type Costs = readonly number[];

/** The time that an attempt takes up in the limit that it uses most. */
export function getLoadMs(rates: readonly Rate[], costs: Costs): number {
  return Math.max(...rates.map(({ unitMs }, index) => costs[index]! * unitMs));
}

/**
 * The generic cell rate algorithm, for several limits that an attempt must meet together. An attempt starts when every
 * limit is on schedule, and its cost delays the next one. The Redis script implements the same arithmetic.
 */
export class Gcra {
  /** The theoretical arrival time of the next attempt, for each rate. */
  private readonly arrivalTimes: number[];

  constructor(private readonly rates: readonly Rate[]) {
    this.arrivalTimes = rates.map(() => -Infinity);
  }

  /** Returns the time from `now` until an attempt may start, after attempts with a total of `costsAhead`. */
  getDelay(now: number, costsAhead?: Costs): number {
    let delayMs = 0;
    for (let index = 0; index < this.rates.length; index++) {
      const { unitMs, burstMs } = this.rates[index]!;
      const loadAheadMs = costsAhead ? costsAhead[index]! * unitMs : 0;
      delayMs = Math.max(delayMs, this.getScheduledTime(index, now) + loadAheadMs - burstMs - now);
    }
    return delayMs;
  }

  /** Adds `costs` at `time`. A negative cost is a refund, which cannot build up credit beyond the tolerance. */
  charge(costs: Costs, time: number): void {
    for (let index = 0; index < this.rates.length; index++) {
      const { unitMs, toleranceMs } = this.rates[index]!;
      const loadMs = costs[index]! * unitMs;
      const arrivalTime = this.arrivalTimes[index]!;
      if (loadMs > 0) this.arrivalTimes[index] = this.getScheduledTime(index, time) + loadMs;
      else this.arrivalTimes[index] = Math.max(arrivalTime + loadMs, Math.min(arrivalTime, time - toleranceMs / 2));
    }
  }

  private getScheduledTime(index: number, now: number): number {
    const arrivalTime = this.arrivalTimes[index]!;
    return now - arrivalTime > this.rates[index]!.toleranceMs ? now : arrivalTime;
  }
}

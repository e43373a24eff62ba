import { type Costs, Gcra, type Rate } from './gcra.js';

/** Decides when the attempts of one partition may start. The rate limiter decides which attempt that is. */
export interface PermitSource {
  /** Whether a shared limit is being enforced without its store. */
  readonly isDegraded: boolean;
  /** Takes a permit if one is due. `hasWaited` is false for an attempt that has just arrived. */
  tryAcquire(costs: Costs, now: number, hasWaited: boolean): boolean;
  /** Called while attempts wait. Returns the delay until the next `tryAcquire`, or `Infinity` if it will notify. */
  prepareNextPermit(now: number): number;
  /** Returns a lower bound of the wait behind attempts with a total of `costsAhead`. */
  estimateWait(costsAhead: Costs | undefined, now: number): number;
  /** Charges the difference between actual and estimated costs. */
  adjust(differences: Costs, now: number): void;
  /** Takes back the permit of an attempt that did not start. */
  refund(costs: Costs, now: number): void;
  /** Called when the last waiting attempt has left the queue. */
  releaseReservations?(now: number): void;
}

/** The permits of limits that are not shared. A waiting attempt reserves nothing. */
export class LocalPermitSource implements PermitSource {
  readonly isDegraded = false;
  private readonly gcra: Gcra;

  constructor(rates: readonly Rate[]) {
    this.gcra = new Gcra(rates);
  }

  tryAcquire(costs: Costs, now: number): boolean {
    if (this.gcra.getDelay(now) > 0) return false;
    this.gcra.charge(costs, now);
    return true;
  }

  prepareNextPermit(now: number): number {
    return this.gcra.getDelay(now);
  }

  estimateWait(costsAhead: Costs | undefined, now: number): number {
    return this.gcra.getDelay(now, costsAhead);
  }

  adjust(differences: Costs, now: number): void {
    this.gcra.charge(differences, now);
  }

  refund(costs: Costs, now: number): void {
    this.gcra.charge(
      costs.map((cost) => -cost),
      now,
    );
  }
}

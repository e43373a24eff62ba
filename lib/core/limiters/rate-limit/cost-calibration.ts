import type { Costs } from './gcra.js';

/** Fewer reports than this say too little about the estimates. */
const MIN_REPORT_COUNT = 10;
/** Each report multiplies the weight of the earlier ones by this. */
const DECAY = 0.98;
const MAX_RATIO = 20;

/**
 * Scales estimates by the recent ratio of reported to estimated costs. Corrections alone arrive too late for estimates
 * that are consistently wrong: high ones leave the limit unused meanwhile, and low ones exceed it.
 */
export class CostCalibration {
  private reportCount = 0;
  private actualSum = 0;
  private readonly estimateSums: number[];

  constructor(private readonly isWeighted: readonly boolean[]) {
    this.estimateSums = isWeighted.map(() => 0);
  }

  record(estimates: Costs, actualCost: number): void {
    this.reportCount++;
    this.actualSum = this.actualSum * DECAY + actualCost;
    estimates.forEach((estimate, index) => (this.estimateSums[index] = this.estimateSums[index]! * DECAY + estimate));
  }

  calibrate(estimates: Costs): Costs {
    if (this.reportCount < MIN_REPORT_COUNT) return estimates;
    return estimates.map((estimate, index) => {
      const estimateSum = this.estimateSums[index]!;
      if (!this.isWeighted[index] || estimateSum === 0) return estimate;
      return estimate * Math.min(Math.max(this.actualSum / estimateSum, 1 / MAX_RATIO), MAX_RATIO);
    });
  }
}

import type { Clock } from '../runtime/clock.js';

const BUCKET_COUNT = 10;

/** Counts attempts, and the healthy ones among them, over the last `durationMs`. It uses no timer. */
export class RollingWindow {
  totalCount = 0;
  healthyCount = 0;
  private readonly buckets: { index: number; totalCount: number; healthyCount: number }[] = [];

  constructor(
    private readonly durationMs: number,
    private readonly services: { readonly clock: Clock },
  ) {}

  add(isHealthy: boolean): void {
    const index = this.advance();
    let bucket = this.buckets.at(-1);
    if (bucket?.index !== index) this.buckets.push((bucket = { index, totalCount: 0, healthyCount: 0 }));
    bucket.totalCount++;
    this.totalCount++;
    if (!isHealthy) return;
    bucket.healthyCount++;
    this.healthyCount++;
  }

  /** Removes expired buckets, and returns the index of the current one. */
  advance(): number {
    const index = Math.floor((this.services.clock.now() * BUCKET_COUNT) / this.durationMs);
    for (let oldest = this.buckets[0]; oldest && oldest.index <= index - BUCKET_COUNT; oldest = this.buckets[0]) {
      this.totalCount -= oldest.totalCount;
      this.healthyCount -= oldest.healthyCount;
      this.buckets.shift();
    }
    return index;
  }
}

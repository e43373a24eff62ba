/** The share of an instance with no recent attempts. */
const MIN_SHARE = 0.05;

/** Tracks which fraction of a shared limit's recent usage is this instance's. Usage decays exponentially. */
export class UsageShare {
  private ownUsageMs = 0;
  private totalUsageMs = 0;
  private updatedAt = -Infinity;

  constructor(readonly windowMs: number) {}

  /** Records that this instance reserved `ownLoadMs`, and that the usage of all instances is now `totalUsageMs`. */
  record(ownLoadMs: number, totalUsageMs: number, now: number): void {
    const ownUsageMs = this.ownUsageMs * this.getDecay(now) + ownLoadMs;
    // A total that is clearly below this instance's usage means that the store has lost its data.
    this.ownUsageMs = totalUsageMs < 0.9 * ownUsageMs ? ownLoadMs : Math.min(ownUsageMs, totalUsageMs);
    this.totalUsageMs = totalUsageMs;
    this.updatedAt = now;
  }

  /** Assumes that others have used the whole limit since the last `record`, so that the shares add up to at most 1. */
  getShare(now: number): number {
    const decay = this.getDecay(now);
    const totalUsageMs = this.totalUsageMs * decay + this.windowMs * (1 - decay);
    return Math.max(MIN_SHARE, totalUsageMs && (this.ownUsageMs * decay) / totalUsageMs);
  }

  private getDecay(now: number): number {
    return Math.exp((this.updatedAt - now) / this.windowMs);
  }
}

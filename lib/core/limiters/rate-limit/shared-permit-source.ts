import type { TimeAndRandomness } from '../../runtime/runtime-services.js';
import { type Costs, Gcra, getLoadMs, type Rate } from './gcra.js';
import type { PermitSource } from './permit-source.js';
import type { ResolvedRateLimit } from './rate-limit-options.js';
import type { Reservation, ReservationRequest } from './rate-limit-store.js';
import { UsageShare } from './usage-share.js';

/** Permits are reserved at most this far ahead, so that corrected costs take effect soon and a crash wastes little. */
const HORIZON_MS = 50;
const MAX_PERMITS_PER_REQUEST = 1000;
/** Another instance's refund can make a permit available before the delay that the store announced. */
const MAX_POLL_INTERVAL_MS = 1000;
const OUTAGE_POLL_INTERVAL_MS = 250;
/** Instances reconnect at different times. Until all have, those that are back must still keep to their shares. */
const RECOVERY_MS = 2000;
/** Covers the granularity of timers, for intervals so short that their own tolerance does not. */
const MIN_TOLERANCE_MS = 5;

interface ReservedPermit {
  readonly dueTime: number;
  readonly costs: Costs;
}

/** The rate limiter, as its permit source sees it. */
export interface PermitConsumer {
  readonly queuedCount: number;
  /** The costs of the waiting attempts, in the order in which they will start. */
  getQueuedCosts(): Iterable<Costs>;
  grantDuePermits(): void;
}

/**
 * The permits of a list of limits whose first `sharedCount` are in a store. A reserved permit belongs to no particular
 * attempt: whichever is first in the queue when it is due takes it, and a difference in cost is charged afterwards.
 */
export class SharedPermitSource implements PermitSource {
  isDegraded = false;
  private readonly sharedRates: readonly Rate[];
  private readonly toleranceMs: number;
  private readonly usage: UsageShare;
  /** Enforces the limits that are not shared. The shared ones have a `unitMs` of 0 in it. */
  private readonly localGcra: Gcra;
  /** Enforces this instance's share of the shared limits, during an outage and until `recoveryEndTime`. */
  private fallbackGcra: Gcra | undefined;
  private recoveryEndTime = Infinity;
  private readonly permits: ReservedPermit[] = [];
  private lastGrant: ReservedPermit | undefined;
  /** Corrections that have not been sent yet. */
  private adjustments: number[];
  private isRequesting = false;
  private nextRequestTime = -Infinity;
  private nextPermitTime = -Infinity;

  constructor(
    private readonly options: ResolvedRateLimit,
    private readonly services: TimeAndRandomness,
    private readonly consumer: PermitConsumer,
    private readonly reservePermits: (request: ReservationRequest) => Promise<Reservation | undefined>,
  ) {
    const { rates, limits, sharedCount } = options;
    this.sharedRates = rates.slice(0, sharedCount);
    this.localGcra = new Gcra(rates.map((rate, index) => (index < sharedCount ? { ...rate, unitMs: 0 } : rate)));
    this.toleranceMs = Math.max(MIN_TOLERANCE_MS, Math.min(...this.sharedRates.map((rate) => rate.toleranceMs)));
    // Long enough to contain ten attempts, or two of the maximum cost.
    const windowsMs = this.sharedRates.flatMap(({ unitMs }, index) => [10 * unitMs, 2 * limits[index]!.interval]);
    this.usage = new UsageShare(Math.max(2000, ...windowsMs));
    this.adjustments = this.sharedRates.map(() => 0);
  }

  tryAcquire(costs: Costs, now: number, hasWaited: boolean): boolean {
    if (this.isDegraded && now >= this.nextRequestTime) this.sendRequest([]);
    if (!hasWaited) while (this.isExpired(this.permits[0], now)) this.permits.shift();
    if (this.getLocalDelay(now) > 0 || !(this.isDegraded || this.takeReservedPermit(costs, now))) return false;
    this.chargeLocally(costs, now);
    this.lastGrant = { costs, dueTime: now };
    return true;
  }

  prepareNextPermit(now: number): number {
    const localDelayMs = this.getLocalDelay(now);
    if (this.isDegraded) return Math.min(localDelayMs, OUTAGE_POLL_INTERVAL_MS);
    if (localDelayMs > 0) return Math.min(localDelayMs, this.recoveryEndTime - now);
    // Behind a local limit, a second permit could expire before that limit allows its attempt.
    const hasLocalLimit = this.fallbackGcra || this.sharedRates.length < this.options.rates.length;
    const missingCount = (hasLocalLimit ? 1 : this.consumer.queuedCount) - this.permits.length;
    if (missingCount > 0 && !this.isRequesting && now >= this.nextRequestTime) {
      this.sendRequest(this.selectCosts(missingCount));
    }
    const requestTime = missingCount > 0 && !this.isRequesting ? this.nextRequestTime : Infinity;
    return Math.min(this.permits[0]?.dueTime ?? Infinity, requestTime) - now;
  }

  estimateWait(costsAhead: Costs | undefined, now: number): number {
    const loadsAheadMs = this.sharedRates.map(
      ({ unitMs, burstMs }, index) => (costsAhead?.[index] ?? 0) * unitMs - burstMs,
    );
    const nextPermitTime = this.permits[0]?.dueTime ?? this.nextPermitTime;
    const sharedWaitMs = Math.max(0, nextPermitTime - now) + Math.max(0, ...loadsAheadMs);
    return Math.max(sharedWaitMs, this.localGcra.getDelay(now, costsAhead));
  }

  adjust(differences: Costs, now: number): void {
    this.chargeLocally(differences, now);
    this.adjustStore((index) => differences[index]!);
  }

  refund(costs: Costs, now: number): void {
    this.chargeLocally(
      costs.map((cost) => -cost),
      now,
    );
    if (!this.isDegraded) this.permits.unshift({ costs, dueTime: now });
  }

  /** Refunds a permit only if it reaches past the horizon. Otherwise another instance may have reserved the next one. */
  releaseReservations(now: number): void {
    const permit = this.permits.at(-1);
    if (!permit || permit.dueTime + getLoadMs(this.sharedRates, permit.costs) - now <= HORIZON_MS) return;
    this.permits.pop();
    this.nextPermitTime = this.nextRequestTime = -Infinity;
    this.adjustStore((index) => -permit.costs[index]!);
  }

  private getLocalDelay(now: number): number {
    if (now >= this.recoveryEndTime) {
      this.fallbackGcra = undefined;
      this.recoveryEndTime = Infinity;
    }
    return Math.max(this.localGcra.getDelay(now), this.fallbackGcra?.getDelay(now) ?? 0);
  }

  private chargeLocally(costs: Costs, now: number): void {
    this.localGcra.charge(costs, now);
    this.fallbackGcra?.charge(costs, now);
  }

  private isExpired(permit: ReservedPermit | undefined, now: number): boolean {
    return permit !== undefined && now - permit.dueTime > this.toleranceMs;
  }

  /**
   * Permits that expired during an event loop stall are dropped, because using them together would be a burst. The last
   * one is kept, so that a process that is always late still makes progress, and its lateness is charged.
   */
  private takeReservedPermit(costs: Costs, now: number): boolean {
    const { permits, sharedRates } = this;
    while (permits.length > 1 && this.isExpired(permits[0], now)) permits.shift();
    if (!permits[0] || permits[0].dueTime > now) return false;
    const permit = permits.shift()!;
    const latenessMs = this.isExpired(permit, now) ? now - permit.dueTime : 0;
    this.adjustStore(
      (index) =>
        costs[index]! - permit.costs[index]! + Math.min(costs[index]!, latenessMs / sharedRates[index]!.unitMs),
    );
    return true;
  }

  /** Returns the costs of up to `maxCount` waiting attempts that have no permit and that could fit in the horizon. */
  private selectCosts(maxCount: number): Costs[] {
    const queuedCosts = Iterator.from(this.consumer.getQueuedCosts()).drop(this.permits.length);
    const selected: Costs[] = [];
    let capacityMs = HORIZON_MS + Math.max(...this.sharedRates.map(({ burstMs }) => burstMs));
    for (const costs of queuedCosts.take(Math.min(maxCount, MAX_PERMITS_PER_REQUEST))) {
      selected.push(costs);
      capacityMs -= getLoadMs(this.sharedRates, costs);
      if (capacityMs < 0) break;
    }
    return selected;
  }

  private adjustStore(getDifference: (index: number) => number): void {
    if (this.isDegraded) return;
    this.adjustments = this.adjustments.map((adjustment, index) => adjustment + getDifference(index));
    if (this.adjustments.some(Boolean)) this.sendRequest([]);
  }

  /** Does nothing while a request is in flight. Its reply triggers the next one. */
  private sendRequest(permits: Costs[]): void {
    if (this.isRequesting) return;
    const { sharedRates: rates, adjustments } = this;
    this.isRequesting = true;
    this.adjustments = rates.map(() => 0);
    const request = { rates, adjustments, permits, horizonMs: HORIZON_MS, usageWindowMs: this.usage.windowMs };
    void this.reservePermits(request).then((reservation) => {
      const now = this.services.clock.now();
      this.isRequesting = false;
      if (reservation) this.handleReservation(reservation, permits, now);
      else this.handleOutage(now);
      if (this.consumer.queuedCount === 0) this.releaseReservations(now);
      this.consumer.grantDuePermits();
      this.adjustStore(() => 0);
    });
  }

  private handleReservation({ delaysMs, nextDelayMs, usageMs }: Reservation, requested: Costs[], now: number): void {
    if (this.isDegraded) this.recoveryEndTime = now + RECOVERY_MS;
    this.isDegraded = false;
    let loadMs = 0;
    for (const [index, delayMs] of delaysMs.entries()) {
      this.permits.push({ dueTime: now + delayMs, costs: requested[index]! });
      loadMs += getLoadMs(this.sharedRates, requested[index]!);
    }
    this.usage.record(loadMs, usageMs, now);
    this.nextPermitTime = now + nextDelayMs;
    // The jitter gives each waiting instance the same chance of the next permit, whatever its latency to the store.
    const jitterMs = (this.services.random() * HORIZON_MS) / 2;
    this.nextRequestTime = now + Math.min(nextDelayMs - HORIZON_MS + jitterMs, MAX_POLL_INTERVAL_MS);
  }

  private handleOutage(now: number): void {
    this.isDegraded = true;
    this.recoveryEndTime = Infinity;
    this.nextRequestTime = now + OUTAGE_POLL_INTERVAL_MS;
    this.nextPermitTime = -Infinity;
    this.permits.length = 0;
    this.adjustments.fill(0);
    if (this.fallbackGcra) return;
    const share = this.usage.getShare(now);
    this.fallbackGcra = new Gcra(this.sharedRates.map((rate) => ({ ...rate, unitMs: rate.unitMs / share })));
    if (this.lastGrant) this.fallbackGcra.charge(this.lastGrant.costs, this.lastGrant.dueTime);
  }
}

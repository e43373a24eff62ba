import type { Costs, Rate } from './gcra.js';

export interface ReservationRequest {
  readonly rates: readonly Rate[];
  /** Corrections of earlier costs, which are charged first. */
  readonly adjustments: Costs;
  /** The attempts to reserve permits for, in order. */
  readonly permits: readonly Costs[];
  /** Reserving stops at the first permit that would be due later than this. */
  readonly horizonMs: number;
  /** The time constant with which `usageMs` decays. */
  readonly usageWindowMs: number;
}

/** Delays count from the time at which the reservation is returned, so they can be negative. */
export interface Reservation {
  /** One delay for each permit that was reserved. */
  readonly delaysMs: readonly number[];
  /** The delay of the first permit that nobody has reserved. */
  readonly nextDelayMs: number;
  /** The exponentially decaying sum of the load that all instances have reserved. */
  readonly usageMs: number;
}

/** Holds the state of shared rate limits. */
export interface RateLimitStore {
  /** Runs `request` atomically. Resolves to `undefined` if the store is unavailable, and never rejects or hangs. */
  reservePermits(
    policyName: string,
    partitionKey: string | undefined,
    request: ReservationRequest,
  ): Promise<Reservation | undefined>;
}

import type { ScenarioName } from './scenarios.js';

/** Load is attempts over the calls that were offered, so a fleet that never retries has 1. */
export interface SimulationSummary {
  readonly calls: number;
  readonly attempts: number;
  /** The share of calls that succeed, from 0 to 1. In a `blip`, of the calls that start during it. */
  readonly successShare: number;
  /** Attempts per call. In an `outage`, while it lasts. */
  readonly loadFactor: number;
  /** The attempts of the busiest step of the series, over the mean of the calls offered in a step. */
  readonly peak: number;
  /** Milliseconds above an idle server's latency, over the successful calls in `successShare`. */
  readonly addedLatency: { readonly mean: number; readonly p99: number };
  /**
   * From the end of the fault until 90% of attempts succeed in every second. `null` if that does not happen before
   * the last call, and absent where the fault has no end: `batch`, `flaky` and `polling`.
   */
  readonly secondsToRecover?: number | null;
}

export interface SimulationPoint {
  /** Seconds from the start of the run to the start of this step. */
  readonly time: number;
  /** Attempts per second that reach the server. */
  readonly load: number;
  /** The share of the calls started in this step that succeed on any attempt, or `null` if none started. */
  readonly success: number | null;
}

export interface SimulationRun {
  /** `your policy`, `no retry` or `plain backoff`. In `polling`: `slot`, `wait`, `phase` or `no jitter`. */
  readonly name: string;
  readonly summary: SimulationSummary;
  readonly series: readonly SimulationPoint[];
}

export interface SimulationResult {
  readonly scenario: ScenarioName;
  /** One sentence that says what was simulated. */
  readonly description: string;
  readonly seed: number;
  /** When the fault starts and ends, in seconds. Absent where it has no end. */
  readonly fault?: { readonly from: number; readonly until: number };
  /** Your policy comes first, or the default jitter mode in `polling`. Every series has the same steps. */
  readonly runs: readonly SimulationRun[];
}

/** A kind of generated scenario. docs/choosing-delays.md describes each. */
export type ScenarioFamily =
  | 'flaky'
  | 'flaky-timeout'
  | 'failing-key'
  | 'blip'
  | 'blip-timeout'
  | 'busy-blip'
  | 'outage'
  | 'overload-fifo'
  | 'overload-shed'
  | 'batch-restart'
  | 'batch-429'
  | 'batch-lock'
  | 'batch-repeat'
  | 'batch-timeout'
  | 'worker-pool';

/** What a policy costs in one scenario. A cost that is not scored in the scenario's family is absent. */
export interface ScenarioCosts {
  /** Percentage points of success below the better of no retry and plain backoff. Tolerance 5. */
  readonly successLoss: number;
  /** Seconds by which the p99 of successful calls exceeds that of the slower baseline. Tolerance 10. */
  readonly addedLatency: number;
  /** Attempts per call during an `outage`. Tolerance 1.5. */
  readonly outageLoad?: number;
  /** The busiest second after the fault, over that of no retry. Tolerance 3. */
  readonly peakLoad?: number;
  /** Seconds by which the server recovers later than with no retry. Tolerance 10. */
  readonly addedRecoveryTime?: number;
}

export interface ScenarioScore {
  readonly family: ScenarioFamily;
  /** With `family`, it identifies the scenario. */
  readonly seed: number;
  /** One sentence with the scenario's main parameters. */
  readonly description: string;
  /** The largest cost relative to its tolerance: 0 is no worse than the baselines, and 1 is at the tolerance. */
  readonly regret: number;
  /** The cost that determines `regret`. */
  readonly worstCost: keyof ScenarioCosts;
  readonly costs: ScenarioCosts;
  /** False if the server recovers with no retry, but not with this policy. */
  readonly hasRecovered: boolean;
}

export interface PolicyScore {
  readonly meanRegret: number;
  /** Highest regret first. */
  readonly scenarios: readonly ScenarioScore[];
}

import { createOptionGroup } from '../options/option-group.js';
import { createIntegerSchema, createNumberSchema, delaySchema } from '../options/schemas.js';

export interface HedgingOptions {
  readonly delay: number | undefined;
  readonly maxHedges: number;
  readonly maxExtraLoad: number;
}

export const HEDGING_OPTIONS = createOptionGroup<HedgingOptions>(
  { delay: undefined, maxHedges: 1, maxExtraLoad: 0.05 },
  {
    delay: delaySchema,
    maxHedges: createIntegerSchema(1),
    maxExtraLoad: createNumberSchema('a number above 0 and up to 1', (value) => value > 0 && value <= 1),
  },
);

const INITIAL_TOKENS = 3;
/** Every client of a fleet spends its saved tokens when an overload starts, so they are few. */
const MAX_TOKENS = 5;
const SAMPLE_CAPACITY = 256;
/** The quantile is computed after this many new samples, so there is no automatic delay before the first of them. */
const SAMPLES_PER_UPDATE = 32;

export interface HedgingStats {
  /** Hedges that have started. */
  readonly hedges: number;
  /** Calls whose result came from a hedge. */
  readonly wins: number;
}

/** A partition's recent latencies, and the tokens that limit its hedges. Only successful calls earn tokens. */
export class HedgingState implements HedgingStats {
  hedges = 0;
  wins = 0;
  private tokenCount: number;
  private readonly latencies: number[] = [];
  private sampleCount = 0;
  private quantileMs = Infinity;

  constructor({ maxHedges }: HedgingOptions) {
    this.tokenCount = Math.max(INITIAL_TOKENS, maxHedges);
  }

  get hasToken(): boolean {
    return this.tokenCount >= 1;
  }

  getDelay({ delay }: HedgingOptions): number {
    return delay ?? this.quantileMs;
  }

  recordHedge(): void {
    this.tokenCount--;
    this.hedges++;
  }

  /** In an overload the earlier attempt is ahead in the dependency's queue, so a hedge that loses costs a second token. */
  recordWinner(isHedge: boolean): void {
    if (isHedge) this.wins++;
    else this.tokenCount--;
  }

  recordSuccess({ delay, maxHedges, maxExtraLoad }: HedgingOptions, latencyMs: number): void {
    this.tokenCount = Math.min(this.tokenCount + maxExtraLoad, Math.max(MAX_TOKENS, maxHedges));
    if (delay !== undefined) return;
    this.latencies[this.sampleCount++ % SAMPLE_CAPACITY] = latencyMs;
    if (this.sampleCount % SAMPLES_PER_UPDATE !== 0) return;
    // Ordinary latency uses half of the tokens, so that some are left when an attempt really stalls.
    const sorted = Float64Array.from(this.latencies).sort();
    this.quantileMs = Math.ceil(sorted[Math.floor((sorted.length - 1) * (1 - maxExtraLoad / 4))]!) + 1;
  }
}

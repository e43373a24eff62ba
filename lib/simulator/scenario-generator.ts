import { createSeededRandom } from './random.js';
import type { ScenarioFamily } from './result.js';
import { createWorkload, type Workload } from './workload.js';

const MAX_CLIENT_COUNT = 1000;
const MAX_CALLS_PER_SECOND = 1000;
const BATCH_START_MS = 10_000;

/** Draws the parameters of one workload. */
class WorkloadBuilder {
  readonly workload: Workload;
  /** A small workload runs several times, so that its averages are not noise. */
  runCount = 1;

  constructor(private readonly random: () => number) {
    const latency = Math.round(this.drawLogUniform(5, 3000));
    this.workload = createWorkload({
      latency,
      latencySigma: this.drawUniform(0, 0.8),
      isRejectionFast: this.drawBoolean(1 / 2),
      timeout: Math.round(Math.max(this.drawLogUniform(500, 5000), 2 * latency)),
    });
  }

  drawUniform(min: number, max: number): number {
    return min + (max - min) * this.random();
  }

  drawLogUniform(min: number, max: number): number {
    return min * (max / min) ** this.random();
  }

  drawBoolean(probability: number): boolean {
    return this.random() < probability;
  }

  setFields(fields: Partial<Workload>): this {
    Object.assign(this.workload, fields);
    return this;
  }

  /** Arrivals continue for `recoveryPeriodMs` after the fault. */
  setFault(durationMs: number, recoveryPeriodMs: number): this {
    const faultEnd = this.workload.faultStart + Math.round(durationMs);
    return this.setFields({ faultEnd, arrivalEnd: faultEnd + Math.round(recoveryPeriodMs) });
  }

  drawFleet(minCallsPerSecond: number): this {
    // The rate of each client is drawn first, so that the limit on the total rate does not bias it.
    const clientRate = this.drawLogUniform(0.2, 500);
    const maxCount = Math.min(MAX_CLIENT_COUNT, Math.floor(MAX_CALLS_PER_SECOND / clientRate));
    const minCount = Math.max(1, minCallsPerSecond / clientRate);
    const clientCount = Math.min(maxCount, Math.round(this.drawLogUniform(minCount, maxCount)));
    const warmUpSeconds = Math.min(30, Math.max(8, 20 / clientRate)) + this.workload.latency / 500;
    const faultStart = 1000 * Math.ceil(warmUpSeconds);
    return this.setFields({
      clientCount,
      callsPerSecond: clientCount * clientRate,
      faultStart,
      scoreStart: faultStart,
    });
  }

  /** A server with a FIFO queue that the fleet keeps busy for the share `utilisation` of the time. */
  setUtilisation(utilisation: number): this {
    return this.setFields({ serviceTime: (1000 * utilisation) / this.workload.callsPerSecond });
  }

  /** One batch in three shares its policy with background calls. */
  drawBatch(faultDurationMs = 0): this {
    const batchSize = Math.round(this.drawLogUniform(15, 5000));
    this.runCount = Math.ceil(600 / batchSize);
    return this.setFields({
      batchSize,
      launchDuration: this.drawBoolean(1 / 2) ? 0 : Math.round(this.drawLogUniform(50, 2000)),
      callsPerSecond: this.drawBoolean(1 / 3) ? this.drawLogUniform(0.2, 10) : 0,
      faultStart: BATCH_START_MS,
      scoreStart: BATCH_START_MS,
    }).setFault(faultDurationMs, 60_000);
  }
}

function drawRandomFailures(builder: WorkloadBuilder, maxFailureRate: number): WorkloadBuilder {
  return builder
    .drawFleet(20)
    .setFault(60_000, 0)
    .setFields({ failureRate: builder.drawUniform(0.01, maxFailureRate) });
}

function drawShortOutage(builder: WorkloadBuilder): WorkloadBuilder {
  builder.drawFleet(100).setFault(builder.drawLogUniform(1000, 20_000), 30_000);
  return builder.setFields({ failureRate: 1, scoreEnd: builder.workload.faultEnd });
}

function drawOverload(builder: WorkloadBuilder, getRecoveryPeriod: (drainMs: number) => number): WorkloadBuilder {
  const utilisation = builder.drawUniform(0.5, 0.9);
  const servedShare = builder.drawUniform(0.3, 0.8);
  const durationMs = builder.drawLogUniform(3000, 30_000);
  const drainMs = (durationMs * (1 - servedShare)) / (1 / utilisation - 1);
  return builder
    .drawFleet(100)
    .setUtilisation(utilisation)
    .setFault(durationMs, getRecoveryPeriod(drainMs))
    .setFields({ faultCapacity: servedShare * utilisation });
}

const FAMILIES: Record<ScenarioFamily, (builder: WorkloadBuilder) => WorkloadBuilder> = {
  flaky: (builder) => drawRandomFailures(builder, 0.6),
  'flaky-timeout': (builder) => drawRandomFailures(builder, 0.6).setFields({ failsByTimeout: true }),
  'failing-key': (builder) =>
    drawRandomFailures(builder, 0.1).setFields({ failingKeyShare: builder.drawLogUniform(0.01, 0.5) }),
  blip: drawShortOutage,
  'blip-timeout': (builder) => drawShortOutage(builder).setFields({ failsByTimeout: true }),
  'busy-blip': (builder) =>
    builder
      .drawFleet(100)
      .setFault(builder.drawLogUniform(1000, 20_000), 90_000)
      .setUtilisation(builder.drawUniform(0.5, 0.9))
      .setFields({ failureRate: 1 }),
  outage: (builder) =>
    builder
      .drawFleet(20)
      .setFault(builder.drawUniform(60_000, 180_000), 25_000)
      .setFields({ failureRate: 1, failsByTimeout: builder.drawBoolean(1 / 4) }),
  'overload-fifo': (builder) => drawOverload(builder, (drainMs) => 60_000 + 1.5 * drainMs),
  'overload-shed': (builder) =>
    drawOverload(builder, () => 40_000).setFields({
      shedDelay: builder.drawLogUniform(100, 400),
      shedCost: builder.drawUniform(0, 0.1),
    }),
  'batch-restart': (builder) => builder.drawBatch(builder.drawUniform(1000, 5000)).setFields({ failureRate: 1 }),
  'batch-429': (builder) =>
    builder.drawBatch().setFields({
      rateLimit: Math.max(2, builder.workload.batchSize / builder.drawLogUniform(1.5, 30)),
      hasRetryAfter: builder.drawBoolean(1 / 2),
    }),
  'batch-lock': (builder) =>
    builder
      .drawBatch()
      .setFields({ lockCount: Math.max(1, Math.round(builder.workload.batchSize / builder.drawLogUniform(1.5, 30))) }),
  'batch-repeat': (builder) => builder.drawBatch().setFields({ failureCount: Math.floor(builder.drawUniform(1, 4)) }),
  'batch-timeout': (builder) => {
    const { batchSize, timeout, callsPerSecond } = builder.drawBatch().workload;
    return builder.setFields({
      // The background calls use at most 5% of the slowest server.
      callsPerSecond: Math.min(callsPerSecond, (50 * batchSize) / timeout / 6),
      serviceTime: (builder.drawLogUniform(1.2, 6) * timeout) / batchSize,
    });
  },
  'worker-pool': (builder) => {
    const workerCount = Math.round(builder.drawLogUniform(2, 200));
    const jobCount = workerCount * Math.round(builder.drawLogUniform(10, 50));
    builder.runCount = Math.ceil(40 / workerCount);
    return builder
      .setFields({ workerCount, jobCount, failureRate: 1, faultStart: 3 * builder.workload.latency })
      .setFault(builder.drawLogUniform(1000, 20_000), 0);
  },
};

export const SCENARIO_FAMILIES = Object.keys(FAMILIES) as ScenarioFamily[];

export interface GeneratedScenario {
  readonly family: ScenarioFamily;
  readonly seed: number;
  readonly workload: Workload;
  /** The seeds of its runs, whose metrics are averaged. */
  readonly runSeeds: readonly number[];
}

export function generateScenario(family: ScenarioFamily, seed: number): GeneratedScenario {
  const random = createSeededRandom((seed * SCENARIO_FAMILIES.length + SCENARIO_FAMILIES.indexOf(family)) | 0);
  const { workload, runCount } = FAMILIES[family](new WorkloadBuilder(random));
  const runSeeds = Array.from({ length: runCount }, () => Math.floor(random() * 2 ** 30));
  return { family, seed, workload, runSeeds };
}

/** Returns `count` scenarios for each family, with consecutive seeds from `firstSeed`. */
export function generateScenarios(
  families: readonly ScenarioFamily[],
  firstSeed: number,
  count: number,
): GeneratedScenario[] {
  return families.flatMap((family) =>
    Array.from({ length: count }, (_, index) => generateScenario(family, firstSeed + index)),
  );
}

import { noop } from '../core/callbacks.js';
import { RetryConfigError } from '../core/errors.js';
import type { TimeAndRandomness } from '../core/runtime/runtime-services.js';
import { type FleetMetrics, MetricsCollector } from './metrics-collector.js';
import { createSeededRandom } from './random.js';
import { createError, ServerModel } from './server-model.js';
import { VirtualClock } from './virtual-clock.js';
import type { SimulatedCall, Workload } from './workload.js';

const MAX_ATTEMPT_COUNT = 5_000_000;
/** A call that is still open this long after `arrivalEnd` counts as failed. */
const DRAIN_TIMEOUT_MS = 600_000;

/** How one process makes its calls. */
export type Client = (operation: () => Promise<void>) => Promise<unknown>;

/** A retry implementation. `createClient` runs once for each process of the fleet. */
export interface Strategy {
  readonly name: string;
  createClient(services: TimeAndRandomness): Client;
}

/** With the same `seed`, every strategy gets the same calls at the same times. */
export async function runFleet(
  workload: Workload,
  strategy: Strategy,
  seed: number,
  onProgress: (share: number) => void = noop,
): Promise<FleetMetrics> {
  const { clientCount, callsPerSecond, arrivalEnd, batchSize, launchDuration, faultStart } = workload;
  const arrivalRandom = createSeededRandom(seed);
  const clock = new VirtualClock();
  const services = { clock, random: createSeededRandom(seed + 1) };
  const server = new ServerModel(workload, createSeededRandom(seed + 2));
  const keyRandom = createSeededRandom(seed + 3);
  const collector = new MetricsCollector(workload);
  const clients: Client[] = [];
  let remainingJobCount = workload.jobCount;

  const startAttempt = (call: SimulatedCall): Promise<void> => {
    call.attemptCount++;
    const { outcome, durationMs, commit } = server.handleAttempt(call, clock.now());
    collector.recordAttempt(clock.now(), outcome === 'ok');
    return new Promise((resolve, reject) => {
      clock.scheduleAt(clock.now() + durationMs, () => {
        if (outcome !== 'ok') reject(createError(outcome));
        else if (commit?.() === false) reject(createError('rejected'));
        else resolve();
      });
    });
  };
  const startCall = (isBatch: boolean): Promise<void> => {
    const call: SimulatedCall = { startedAt: clock.now(), isBatch, key: keyRandom(), attemptCount: 0 };
    const client = (clients[Math.floor(arrivalRandom() * clientCount)] ??= strategy.createClient(services));
    collector.recordCall(call);
    return client(() => startAttempt(call)).then(() => collector.recordSuccess(call, clock.now()), noop);
  };
  const scheduleArrival = (previousTime: number): void => {
    const time = previousTime - (Math.log(1 - arrivalRandom()) * 1000) / callsPerSecond;
    if (Math.ceil(time) >= arrivalEnd) return;
    clock.scheduleAt(time, () => {
      void startCall(false);
      scheduleArrival(time);
    });
  };
  const runWorker = async (): Promise<void> => {
    while (remainingJobCount-- > 0) await startCall(true);
  };

  for (let index = 0; index < batchSize; index++) {
    clock.scheduleAt(faultStart + Math.floor((launchDuration * index) / batchSize), () => void startCall(true));
  }
  for (let index = 0; index < workload.workerCount; index++) clock.scheduleAt(0, () => void runWorker());
  if (callsPerSecond > 0) scheduleArrival(0);
  await clock.runUntil(arrivalEnd + DRAIN_TIMEOUT_MS, () => {
    onProgress(Math.min(1, clock.now() / (arrivalEnd || DRAIN_TIMEOUT_MS)));
    if (collector.attemptCount <= MAX_ATTEMPT_COUNT) return;
    throw new RetryConfigError(
      `simulate(): ${strategy.name} made over ${MAX_ATTEMPT_COUNT} attempts. Simulate fewer calls, or lower maxAttempts.`,
    );
  });
  return collector.getMetrics();
}

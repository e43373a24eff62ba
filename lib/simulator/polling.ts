import { type Spread, Ticker } from '../periodic/ticker.js';
import { createSeededRandom } from './random.js';
import type { SimulationRun } from './result.js';
import type { Scenario } from './scenarios.js';
import { VirtualClock } from './virtual-clock.js';

export const JITTER_MODES = ['slot', 'wait', 'phase', 'no jitter'] as const satisfies (Spread | 'no jitter')[];
const PERIOD_COUNT = 5;
const STEPS_PER_PERIOD = 30;

/** Clients that start at the same time and poll, counted from the first period on. */
export async function runPolling(
  { clients, period }: Scenario,
  jitterMode: (typeof JITTER_MODES)[number],
  seed: number,
  onProgress: (share: number) => void,
): Promise<SimulationRun> {
  const clock = new VirtualClock();
  const services = { clock, random: createSeededRandom(seed) };
  const stepMs = period / STEPS_PER_PERIOD;
  const counts = new Array<number>(PERIOD_COUNT * STEPS_PER_PERIOD).fill(0);
  const recordPoll = (): void => void counts[Math.floor(clock.now() / stepMs)]!++;
  const pollWithoutJitter = (): void => {
    recordPoll();
    clock.scheduleAt(clock.now() + period, pollWithoutJitter);
  };
  const startClient =
    jitterMode === 'no jitter' ? pollWithoutJitter : () => new Ticker(services, period, jitterMode, recordPoll).start();

  for (let client = 0; client < clients; client++) clock.scheduleAt(0, startClient);
  await clock.runUntil(PERIOD_COUNT * period, () => onProgress(clock.now() / (PERIOD_COUNT * period)));

  const calls = counts.reduce((sum, count) => sum + count);
  return {
    name: jitterMode,
    summary: {
      calls,
      attempts: calls,
      successShare: 1,
      loadFactor: 1,
      peak: Math.max(...counts) / (clients / STEPS_PER_PERIOD),
      addedLatency: { mean: 0, p99: 0 },
    },
    series: counts.map((count, index) => ({
      time: (index * stepMs) / 1000,
      load: (count * 1000) / stepMs,
      success: count === 0 ? null : 1,
    })),
  };
}

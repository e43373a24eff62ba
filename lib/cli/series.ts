import { max } from 'd3-array';
import type { SimulationResult, SimulationRun } from '../simulator/simulate.js';

/** The time at which the last step ends, in seconds. */
export function getEndTime({ series }: SimulationRun): number {
  return series.length * (series[1]?.time ?? 1);
}

export function getMaxLoad({ runs }: SimulationResult): number {
  return max(runs, ({ series }) => max(series, ({ load }) => load)) || 1;
}

import { max, nice, range, ticks } from 'd3-array';
import { plot } from 'simple-ascii-chart';
import type { SimulationResult, SimulationRun, SimulationSummary } from '../simulator/simulate.js';
import { formatDuration, formatNumber, formatTable } from './format.js';
import { getEndTime, getMaxLoad } from './series.js';

const WIDTH = 66;
const HEIGHT = 7;

type Column = [heading: string, cell: (summary: SimulationSummary) => string];

const formatFactor = (factor: number): string => `${factor.toFixed(2)}x`;
/** Rounded down, so that 100% means every call. */
const formatPercent = (share: number): string => `${(Math.floor(share * 1000) / 10).toFixed(1)}%`;

function getColumns({ scenario, fault }: SimulationResult): Column[] {
  const peak: Column = ['Peak load', (summary) => formatFactor(summary.peak)];
  if (scenario === 'polling') return [['Polls', ({ calls }) => formatNumber(calls)], peak];
  const recovery: Column = [
    'Recovers in',
    ({ secondsToRecover }) => (typeof secondsToRecover === 'number' ? `${secondsToRecover} s` : 'never'),
  ];
  return [
    [scenario === 'blip' ? 'Succeed in blip' : 'Succeed', ({ successShare }) => formatPercent(successShare)],
    [scenario === 'outage' ? 'Load in outage' : 'Load', ({ loadFactor }) => formatFactor(loadFactor)],
    peak,
    ['Added p99', ({ addedLatency, successShare }) => (successShare > 0 ? formatDuration(addedLatency.p99) : '-')],
    ...(fault ? [recovery] : []),
  ];
}

/** A column shows the busiest of its steps, so that no spike is lost. */
function drawChart(run: SimulationRun, maxLoad: number): string {
  const end = getEndTime(run);
  const getStepIndex = (column: number): number => (column * run.series.length) / WIDTH;
  const points = range(WIDTH).map((column): [number, number] => {
    const steps = run.series.slice(Math.floor(getStepIndex(column)), Math.ceil(getStepIndex(column + 1)));
    return [(column * end) / WIDTH, max(steps, ({ load }) => load) ?? 0];
  });
  const drawing = plot(points, {
    width: WIDTH,
    height: HEIGHT,
    yRange: [0, maxLoad],
    formatter: (value) => formatNumber(value, 1),
    customYAxisTicks: [0, maxLoad / 2, maxLoad],
    customXAxisTicks: ticks(0, points.at(-1)![0], 6),
  });
  return `${run.name}\n${drawing.replace(/ +$/gm, '').replace(/^\n|\n$/g, '')}`;
}

export function renderSimulationText(result: SimulationResult): string {
  const { scenario, description, fault, runs } = result;
  const columns = getColumns(result);
  const table = formatTable(
    ['', ...columns.map(([heading]) => heading)],
    runs.map(({ name, summary }) => [name, ...columns.map(([, cell]) => cell(summary))]),
  );
  const [, maxLoad] = nice(0, getMaxLoad(result), 6);
  const faultNote = fault ? ` The fault lasts from ${fault.from} to ${fault.until} s.` : '';
  return [
    `${scenario}: ${description}.\n${table}`,
    `Attempts per second at the server, over seconds.${faultNote}`,
    ...runs.map((run) => drawChart(run, maxLoad)),
  ].join('\n\n');
}

import { nice, ticks } from 'd3-array';
import type { SimulationPoint, SimulationResult } from '../simulator/simulate.js';
import { formatNumber } from './format.js';
import { getEndTime, getMaxLoad } from './series.js';

const WIDTH = 840;
const LEFT = 72;
const RIGHT = WIDTH - 28;
const HEADER = 84;
const PANEL_TITLE = 34;
const PANEL_AXIS = 28;
const FOOTER = 26;

/** By run. They differ in dash and width too, so that lines which coincide, or are seen without colour, stay apart. */
const STROKES = [
  'stroke="#0072b2" stroke-width="3.5"',
  'stroke="#1f2328" stroke-width="1.5" stroke-dasharray="5 4"',
  'stroke="#d55e00" stroke-width="2"',
  'stroke="#8c959f" stroke-width="1"',
];

interface Panel {
  readonly title: string;
  readonly height: number;
  readonly maxValue: number;
  readonly unit: string;
  readonly getValue: (point: SimulationPoint) => number | null;
}

const roundPosition = (position: number): number => Math.round(position * 10) / 10;

/** Every text is a constant of the simulator or a number, so nothing needs escaping. */
function drawText(x: number, y: number, content: string, attributes = ''): string {
  return `<text x="${roundPosition(x)}" y="${roundPosition(y)}"${attributes && ` ${attributes}`}>${content}</text>`;
}

function drawPanel(
  result: SimulationResult,
  { title, height, maxValue, unit, getValue }: Panel,
  from: number,
): string[] {
  const { runs, fault } = result;
  const end = getEndTime(runs[0]!);
  const step = end / runs[0]!.series.length;
  const bottom = from + height;
  const x = (time: number): number => roundPosition(LEFT + (time / end) * (RIGHT - LEFT));
  const y = (level: number): number => roundPosition(bottom - (level / maxValue) * height);
  const getPathData = (series: readonly SimulationPoint[]): string =>
    series
      .map((point, index) => {
        const level = getValue(point);
        if (level === null) return '';
        const isJoined = index > 0 && getValue(series[index - 1]!) !== null;
        return `${isJoined ? `V${y(level)}` : `M${x(point.time)} ${y(level)}`}H${x(point.time + step)}`;
      })
      .join('');
  const lines = runs.map(
    ({ series }, run) => `<path d="${getPathData(series)}" fill="none" stroke-linejoin="round" ${STROKES[run]}/>`,
  );
  const faultShading = fault && [
    `<path d="M${x(fault.from)} ${from}H${x(fault.until)}V${bottom}H${x(fault.from)}z" fill="#fdeee6"/>`,
  ];
  return [
    drawText(LEFT, from - 12, title, 'font-weight="600"'),
    ...(faultShading ?? []),
    ...ticks(0, maxValue, 4).flatMap((level) => [
      `<path d="M${LEFT} ${y(level)}H${RIGHT}" stroke="#d8dee4"/>`,
      drawText(LEFT - 8, y(level) + 4, formatNumber(level, 3) + unit, 'text-anchor="end"'),
    ]),
    ...ticks(0, end, 10).map((time) => drawText(x(time), bottom + 20, formatNumber(time, 1), 'text-anchor="middle"')),
    // The dashed line goes over the others, since it often runs along one of them.
    ...[3, 2, 0, 1].flatMap((run) => lines[run] ?? []),
  ];
}

function drawLegend({ runs, fault }: SimulationResult): string[] {
  const entries = runs.map(({ name }, run) => ({ name, stroke: STROKES[run] }));
  if (fault) entries.push({ name: 'the fault', stroke: 'stroke="#fbdccb" stroke-width="14"' });
  return entries.flatMap(({ name, stroke }, index) => {
    const left = LEFT + index * 160;
    return [`<path d="M${left} ${HEADER - 12}h32" ${stroke}/>`, drawText(left + 40, HEADER - 8, name)];
  });
}

/** Has a background of its own, so that it reads the same on light and dark pages. */
export function renderSimulationSvg(result: SimulationResult): string {
  const { scenario, description } = result;
  const [, maxLoad] = nice(0, getMaxLoad(result), 4);
  const panels: Panel[] = [
    {
      title: 'Attempts per second at the server',
      height: 200,
      maxValue: maxLoad,
      unit: '',
      getValue: ({ load }) => load,
    },
  ];
  if (scenario !== 'polling') {
    const getValue: Panel['getValue'] = ({ success }) => (success === null ? null : success * 100);
    panels.push({
      title: 'Success rate, by start time of the call',
      height: 120,
      maxValue: 100,
      unit: '%',
      getValue,
    });
  }

  let usedHeight = HEADER;
  const panelElements = panels.flatMap((panel) => {
    const from = usedHeight + PANEL_TITLE;
    usedHeight = from + panel.height + PANEL_AXIS;
    return drawPanel(result, panel, from);
  });
  const height = usedHeight + FOOTER;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${height}" viewBox="0 0 ${WIDTH} ${height}" role="img" font-family="Helvetica, Arial, sans-serif" font-size="13" fill="#1f2328">`,
    `<title>${scenario}: ${description}</title>`,
    `<rect x="0.5" y="0.5" width="${WIDTH - 1}" height="${height - 1}" rx="8" fill="#ffffff" stroke="#d8dee4"/>`,
    drawText(LEFT, 28, `Simulated ${scenario}`, 'font-size="17" font-weight="600"'),
    drawText(LEFT, 48, description, 'font-size="12"'),
    ...drawLegend(result),
    ...panelElements,
    drawText((LEFT + RIGHT) / 2, usedHeight + 12, 'Seconds', 'text-anchor="middle"'),
    '</svg>\n',
  ].join('\n');
}

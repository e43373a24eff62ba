import { type WorkerResult, BARE, type Row, getSubjects, type Table } from './table.js';

/** Maps each subject to its result in each round. */
export type Results = Map<string, WorkerResult[]>;

const formatNumber = new Intl.NumberFormat('en', { maximumSignificantDigits: 3 }).format;
const formatRatio = (ratio: number): string => (Math.abs(ratio) < 10 ? ratio.toFixed(2) : formatNumber(ratio));

/** `best` is computed from the fastest rounds, which have the least noise. */
interface Measurement {
  readonly best: number;
  readonly byRound: number[];
}

function combine(a: Measurement, b: Measurement, operation: (a: number, b: number) => number): Measurement {
  return {
    best: operation(a.best, b.best),
    byRound: a.byRound.map((value, round) => operation(value, b.byRound[round]!)),
  };
}

function formatWithRange({ best, byRound }: Measurement, format: (value: number) => string, unit = ''): string {
  const range = byRound.length > 1 ? ` (${format(Math.min(...byRound))}–${format(Math.max(...byRound))})` : '';
  return `${format(best)}${unit}${range}`;
}

function formatMarkdownTable([head, ...body]: string[][]): string {
  const widths = head!.map((_, column) => Math.max(3, ...[head!, ...body].map((cells) => cells[column]!.length)));
  const pad = (cell: string, column: number): string => cell[column ? 'padStart' : 'padEnd'](widths[column]!);
  const rule = widths.map((width, column) => '-'.repeat(width - 1) + (column ? ':' : '-'));
  return [head!, rule, ...body].map((cells) => `| ${cells.map(pad).join(' | ')} |`).join('\n');
}

/** The measurements of one row. A subject that failed in any round has none. */
class RowMeasurements {
  readonly bestPeer: string | undefined;

  constructor(
    private readonly row: Row,
    private readonly results: Results,
  ) {
    const peers = row.peers?.filter((createPeerSubject) => this.costs(createPeerSubject)) ?? [];
    this.bestPeer = peers.sort((a, b) => this.costs(a)!.best - this.costs(b)!.best)[0];
  }

  /** Returns the measurement minus that of the bare call. */
  costs(subject: string): Measurement | undefined {
    const [own, bareCall] = [this.getMeasurement(subject), subject === BARE ? undefined : this.getMeasurement(BARE)];
    return own && bareCall ? combine(own, bareCall, (a, b) => a - b) : own;
  }

  ratios(subject: string): Measurement | undefined {
    if (subject === BARE || subject === this.bestPeer) return undefined;
    const { baseline } = this.row;
    const reference = baseline ? this.getMeasurement(subject, baseline) : this.bestPeer && this.costs(this.bestPeer);
    const costs = this.costs(subject);
    return costs && reference ? combine(costs, reference, (a, b) => a / b) : undefined;
  }

  formatCell(subject: string): string {
    if (!getSubjects(this.row).includes(subject)) return '';
    const [costs, ratios] = [this.costs(subject), this.ratios(subject)];
    if (!costs) return 'failed';
    return ratios
      ? `${formatNumber(costs.best)}, ${formatWithRange(ratios, formatRatio, 'x')}`
      : formatWithRange(costs, formatNumber);
  }

  private getMeasurement(subject: string, name = this.row.name): Measurement | undefined {
    const values = this.results.get(subject)?.map((workerResult) => workerResult[name]);
    return values?.every((value) => typeof value === 'number')
      ? { best: Math.min(...values), byRound: values }
      : undefined;
  }
}

function createListCells(row: Row, unit: string, results: Results): string[][] {
  const measurements = new RowMeasurements(row, results);
  const lines = getSubjects(row).map((subject) => {
    const [costs, ratios] = [measurements.costs(subject), measurements.ratios(subject)];
    const ratio = subject === measurements.bestPeer ? '1x' : ratios ? formatWithRange(ratios, formatRatio, 'x') : '';
    return [subject, costs ? formatWithRange(costs, formatNumber) : 'failed', ratio];
  });
  return [
    ['Subject', row.subtractsBareCall ? `${unit} added` : unit, `Ratio to ${measurements.bestPeer ?? 'a peer'}`],
    ...lines,
  ];
}

function createGridCells({ rows, unit }: Table, results: Results): string[][] {
  const subjects = [...results.keys()];
  const lines = rows.map((row) => {
    const measurements = new RowMeasurements(row, results);
    return [row.name, ...subjects.map((subject) => measurements.formatCell(subject))];
  });
  return [[`${unit} per call`, ...subjects], ...lines];
}

export function render(table: Table, results: Results): string {
  const [row] = table.rows;
  const cells =
    row!.name === table.title ? createListCells(row!, table.unit, results) : createGridCells(table, results);
  return `### ${table.title}\n\n${formatMarkdownTable(cells)}\n`;
}

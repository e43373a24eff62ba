import Table from 'cli-table3';

export const formatNumber = (value: number, digits = 0): string =>
  value.toLocaleString('en', { maximumFractionDigits: digits });

/** Uses the largest unit in which the value is at least 2, and seconds from 1 s. */
export function formatDuration(milliseconds: number): string {
  const units = [
    ['days', 86_400_000, 2],
    ['h', 3_600_000, 2],
    ['min', 60_000, 2],
    ['s', 1000, 1],
  ] as const;
  const [unit, size] = units.find(([, length, minCount]) => milliseconds >= length * minCount) ?? ['ms', 1];
  return `${formatNumber(milliseconds / size, size === 1 ? 0 : 2)} ${unit}`;
}

export function formatTable(head: string[], rows: string[][]): string {
  const table = new Table({
    head,
    colAligns: head.map((_, column) => (column === 0 ? 'left' : 'right')),
    style: { head: [], border: [], compact: true },
  });
  table.push(...rows);
  return table.toString();
}

export function formatJson(value: unknown): string {
  return JSON.stringify(value, undefined, 2);
}

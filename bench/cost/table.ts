/** The subject whose cost is subtracted from that of the others in its row. */
export const BARE = 'bare call';

export interface Row {
  readonly name: string;
  readonly librarySubjects: readonly string[];
  /** Ratios are to the best of these. */
  readonly peers?: readonly string[];
  /** Whether a bare call is also measured, and subtracted. */
  readonly subtractsBareCall?: boolean;
  /** Ratios are to the same subject in the row of this name. */
  readonly baseline?: string;
  readonly measure: (subject: string) => Promise<number>;
}

/** Each subject runs in one process for each table and round, which measures the rows in order. */
export interface Table {
  readonly title: string;
  readonly unit: string;
  readonly rows: readonly Row[];
}

/** The input of a worker process. Its result has a number or an error message for each row. */
export interface WorkerTask {
  readonly table: string;
  readonly subject: string;
  readonly rows: string[];
}
export type WorkerResult = Record<string, number | string>;

export function getSubjects({ librarySubjects, peers = [], subtractsBareCall }: Row): string[] {
  return [...(subtractsBareCall ? [BARE] : []), ...librarySubjects, ...peers];
}

import { measureConcurrentCalls, measureBulkCancellation, measureSuccesses } from '../measurements.js';
import type { Row, Table } from '../table.js';

const promises = ['execute', '@Retryable, named'];
const formatCount = (size: number): string => size.toLocaleString('en');
const callerSignal = new AbortController().signal;

const concurrentRows: Row[] = [0, 1].flatMap((failures) =>
  [1, 1000, 100_000].map((size) => ({
    name: `${failures ? 'One failure' : 'Success'}, ${formatCount(size)} at once`,
    librarySubjects: promises,
    peers: ['cockatiel'],
    subtractsBareCall: failures === 0,
    measure: size === 1 && failures === 0 ? measureSuccesses() : measureConcurrentCalls(size, failures),
  })),
);

function createScalingRows(name: string, measure: (size: number) => Row['measure']): Row[] {
  const createRow = (size: number): Row => ({
    name: `${name}, ${formatCount(size)} waiting`,
    librarySubjects: [...promises, 'backoffRetry'],
    measure: measure(size),
  });
  const small = createRow(10_000);
  return [small, { ...createRow(100_000), baseline: small.name }];
}

export const scale: Table[] = [
  { title: 'Concurrent calls', unit: 'ns', rows: concurrentRows },
  {
    title: 'From 10,000 to 100,000 waiting calls',
    unit: 'ns',
    rows: [
      ...createScalingRows('Retried', (size) => measureConcurrentCalls(size, 1)),
      ...createScalingRows('Retried under one signal', (size) => measureConcurrentCalls(size, 1, { callerSignal })),
      ...createScalingRows('Aborted at once', (size) => measureBulkCancellation(size, 'abort')),
      ...createScalingRows('Shut down at once', (size) => measureBulkCancellation(size, 'shutdown')),
    ],
  },
];

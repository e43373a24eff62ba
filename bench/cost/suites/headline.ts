import { measureConcurrentCalls, measureWaitingHeap, measureSubscriptions, measureSuccesses } from '../measurements.js';
import type { Row, Table } from '../table.js';

const librarySubjects = ['execute', '@Retryable, named'];
const peers = [
  'cockatiel',
  'p-retry',
  'async-retry',
  'exponential-backoff',
  'typescript-retry-decorator',
  'nestjs-resilience',
];

/** Each table has one row, so that each measurement runs in its own process. */
const createTable = (unit: string, row: Row): Table => ({ title: row.name, unit, rows: [row] });

export const headline = [
  createTable('ns', {
    name: 'Success, default policy',
    librarySubjects,
    peers,
    subtractsBareCall: true,
    measure: measureSuccesses(),
  }),
  createTable('ns', {
    name: 'Success with attempt timeout and breaker',
    librarySubjects,
    peers: ['opossum', 'cockatiel', 'nestjs-resilience'],
    subtractsBareCall: true,
    measure: measureSuccesses({ options: { attemptTimeout: 5000, circuitBreaker: true } }),
  }),
  createTable('ns', {
    name: 'Success under a rate limit that is not reached',
    librarySubjects,
    peers: ['p-throttle', 'p-queue', 'bottleneck'],
    subtractsBareCall: true,
    measure: measureSuccesses({ options: { rateLimit: 1e9 } }),
  }),
  createTable('ns', {
    name: 'One subscription',
    librarySubjects: ['backoffRetry'],
    peers: ['RxJS retry', 'backoff-rxjs'],
    subtractsBareCall: true,
    measure: measureSubscriptions({}, true),
  }),
  createTable('bytes', {
    name: 'Heap per waiting call, 50,000 waiting',
    librarySubjects,
    peers,
    measure: measureWaitingHeap(50_000),
  }),
  createTable('ns', {
    name: 'CPU per call, 50,000 failing once',
    librarySubjects,
    peers,
    measure: measureConcurrentCalls(50_000, 1, { delay: 20 }),
  }),
];

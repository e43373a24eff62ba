import type { RetryOptions } from 'nestjs-safe-retry';
import { measureConcurrentCalls, measureSubscriptions, measureSuccesses } from '../measurements.js';
import { BARE, type Row, type Table } from '../table.js';
import type { Setup } from '../work.js';

interface Feature {
  readonly name: string;
  readonly setup?: Setup;
  /** If set, 1,000 calls run concurrently and each fails this many times. Otherwise calls succeed sequentially. */
  readonly failures?: number;
  /** The peers that support this feature. */
  readonly peers?: string[];
  /** The subjects of this library that do not support it. */
  readonly unsupportedSubjects?: string[];
}

const INLINE = 'backoffRetry, inline';
const cockatiel = ['cockatiel'];
const both = ['cockatiel', 'RxJS retry'];
const callerSignal = new AbortController().signal;
const noop = (): void => {};

const createOptionFeature = (name: string, options: RetryOptions, peers?: string[]): Feature => ({
  name,
  setup: { options },
  peers,
});
const createLimiterFeature = (name: string, options: RetryOptions, peers?: string[]): Feature => ({
  ...createOptionFeature(name, options, peers),
  unsupportedSubjects: [INLINE],
});

const FEATURES: Feature[] = [
  { name: 'Success', peers: both },
  { name: 'Success, 50 different methods', setup: { sites: 50 }, peers: both },
  createOptionFeature('Attempt timeout', { attemptTimeout: 5000 }, cockatiel),
  createOptionFeature('Total timeout', { totalTimeout: 5000 }, cockatiel),
  createOptionFeature('Result predicate', { retryOnResult: (value) => value === 0 }, cockatiel),
  createLimiterFeature('Circuit breaker', { circuitBreaker: true }, cockatiel),
  createLimiterFeature('Concurrency limit', { concurrency: 10 }, cockatiel),
  createLimiterFeature('Adaptive throttle', { adaptiveThrottle: true }),
  createLimiterFeature('Shared Retry-After', { shareRetryAfter: true }),
  { name: '100 partitions', setup: { isPartitioned: true }, unsupportedSubjects: [INLINE] },
  // No peer: cockatiel passes one signal to every attempt and does not cancel a delay on abort.
  { name: "The caller's signal", setup: { callerSignal } },
  { name: "The attempt's signal is read", setup: { readsSignal: true }, unsupportedSubjects: ['backoffRetry', INLINE] },
  { ...createLimiterFeature('Queue for a concurrency limit', { concurrency: 10 }, cockatiel), failures: 0 },
  { name: 'One failure', failures: 1, peers: both },
  { ...createOptionFeature('One failure, with hooks', { onRetry: noop, beforeRetry: noop }), failures: 1 },
  {
    name: 'One failure, diagnostics channel',
    failures: 1,
    setup: { telemetry: 'channel' },
    unsupportedSubjects: [INLINE],
  },
  {
    name: 'One failure, OpenTelemetry metrics',
    failures: 1,
    setup: { telemetry: 'otel' },
    unsupportedSubjects: [INLINE],
  },
  // The budget is disabled, because it would skip most of these attempts.
  { ...createOptionFeature('Giving up after 4 attempts', { budget: false }, both), failures: 4 },
  { ...createOptionFeature('Giving up to a fallback', { budget: false, fallback: () => 1 }, cockatiel), failures: 4 },
];

function createTable(
  title: string,
  subjects: string[],
  peer: string,
  measureSequential: (setup?: Setup) => Row['measure'],
): Table {
  const rows = FEATURES.map(({ name, setup, failures, peers = [], unsupportedSubjects = [] }) => ({
    name,
    librarySubjects: subjects.filter((subject) => !unsupportedSubjects.includes(subject)),
    peers: peers.filter((candidate) => candidate === peer),
    subtractsBareCall: failures === undefined,
    measure:
      failures === undefined
        ? (subject: string) => measureSequential(subject === BARE ? { sites: setup?.sites } : setup)(subject)
        : measureConcurrentCalls(1000, failures, setup),
  }));
  return { title, unit: 'ns', rows };
}

const getMethodSubjects = (entryPoint: string): string[] =>
  ['inline', 'named', 'class'].map((policy) => `${entryPoint}, ${policy}`);

export const features = [
  createTable(
    'Features, with promises',
    ['execute', ...getMethodSubjects('@Retryable')],
    'cockatiel',
    measureSuccesses,
  ),
  createTable(
    'Features, with Observables',
    ['backoffRetry', INLINE, ...getMethodSubjects('Observable method')],
    'RxJS retry',
    measureSubscriptions,
  ),
];

import type { ScenarioOptions, SimulationSummary } from 'nestjs-safe-retry/testing';

type Summary = SimulationSummary;

export interface Row {
  readonly name: string;
  readonly scenario: ScenarioOptions;
  readonly format: (summary: Summary) => string;
  /** What the default must reach. */
  readonly target?: (subject: Summary, noRetry: Summary) => boolean;
  readonly hasThreeLayers?: boolean;
  readonly schedule?: { maxAttempts: number; initialDelay: number };
}

const formatSuccess = ({ successShare }: Summary): string =>
  `${+(successShare * 100).toFixed(successShare > 0.99 ? 2 : 1)}%`;
const formatLoad = ({ loadFactor }: Summary): string => `${loadFactor.toFixed(2)}x`;
const formatRecovery = ({ secondsToRecover }: Summary): string =>
  secondsToRecover === null ? 'never' : `${secondsToRecover} s`;
const formatPeak = (summary: Summary): string => `${summary.peak.toFixed(1)}x`;
const formatP99 = ({ addedLatency, successShare }: Summary): string =>
  successShare > 0.5 ? `${(addedLatency.p99 / 1000).toFixed(1)} s` : '';

const requireSuccessRate = (minRate: number) => (subject: Summary) => subject.successShare >= minRate;
const requireRecoveryWithin = (seconds: number) => (subject: Summary, noRetry: Summary) =>
  (subject.secondsToRecover ?? Infinity) <= noRetry.secondsToRecover! + seconds;

const createRow = (name: string, scenario: ScenarioOptions, format: Row['format'], fields?: Partial<Row>): Row => ({
  name,
  scenario,
  format,
  ...fields,
});

export const MAIN_ROWS: Row[] = [
  createRow('20% of attempts fail: success', { name: 'flaky' }, formatSuccess, { target: requireSuccessRate(0.9975) }),
  createRow('60 s outage: load', { name: 'outage' }, formatLoad, { target: ({ loadFactor }) => loadFactor <= 1.05 }),
  createRow('3 s outage: success', { name: 'blip' }, formatSuccess, { target: requireSuccessRate(0.999) }),
  createRow('3 s outage: peak load', { name: 'blip' }, formatPeak),
  createRow('3 s outage: added latency, p99', { name: 'blip' }, formatP99),
  createRow('1,000 cold calls, each failing once: success', { name: 'batch' }, formatSuccess, {
    target: requireSuccessRate(1),
  }),
  createRow('Overload: time to recover', { name: 'overload' }, formatRecovery, { target: requireRecoveryWithin(5) }),
  createRow('Overload, 200 clients', { name: 'overload', clients: 200 }, formatRecovery, {
    target: requireRecoveryWithin(10),
  }),
  createRow('9 s outage on a busy server: success', { name: 'busy-blip' }, formatSuccess, {
    target: (subject, noRetry) => subject.successShare >= noRetry.successShare,
  }),
  createRow('Three layers: attempts', { name: 'batch', calls: 1, failures: 100 }, ({ attempts }) => `${attempts}`, {
    hasThreeLayers: true,
    target: ({ attempts }) => attempts === 4,
  }),
];

const LONG_SCHEDULE: Partial<Row> = { schedule: { maxAttempts: 8, initialDelay: 1000 } };

/** Other rates, latencies and schedules, among them the ones where the default does worst. */
export const VARIED_ROWS: Row[] = [
  createRow(
    '20% fail, latency of about 1 s: success',
    { name: 'flaky', latency: '1s', latencySpread: 1 },
    formatSuccess,
  ),
  createRow('9 s outage: success', { name: 'blip', faultDuration: '9s' }, formatSuccess),
  createRow('9 s outage: peak load', { name: 'blip', faultDuration: '9s' }, formatPeak),
  createRow('3 s outage, latency of 2 s: success', { name: 'blip', latency: '2s' }, formatSuccess),
  createRow('3 s outage, 5 calls/s per client: success', { name: 'blip', clients: 40 }, formatSuccess),
  createRow(
    '10,000 cold calls of 2 s, failing once: success',
    { name: 'batch', calls: 10_000, latency: '2s' },
    formatSuccess,
  ),
  createRow('1,000 cold calls, failing twice: success', { name: 'batch', failures: 2 }, formatSuccess),
  createRow('1,000 cold calls, failing three times: success', { name: 'batch', failures: 3 }, formatSuccess),
  createRow('Overload, 8 attempts: time to recover', { name: 'overload' }, formatRecovery, LONG_SCHEDULE),
  createRow(
    'Overload of 3 s, 200 clients: success',
    { name: 'overload', clients: 200, faultDuration: '3s' },
    formatSuccess,
  ),
  createRow('Overload, 1 call/s per client: time to recover', { name: 'overload', clients: 800 }, formatRecovery),
  createRow('Outage of a busy server, 90% busy: success', { name: 'busy-blip', utilisation: 0.9 }, formatSuccess),
  createRow('Outage of a busy server, 8 attempts: success', { name: 'busy-blip' }, formatSuccess, LONG_SCHEDULE),
  createRow(
    'Outage of a busy server, 1 call/s per client: success',
    { name: 'busy-blip', clients: 800 },
    formatSuccess,
  ),
];

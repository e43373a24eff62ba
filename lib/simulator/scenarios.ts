import { RetryConfigError } from '../core/errors.js';
import { type Fields, isRecord, parseField, parseFields } from '../core/options/parse-fields.js';
import type { Duration, Numeric } from '../core/options/retry-options.js';
import {
  createDurationSchema,
  createNumberSchema,
  createEnumSchema,
  type OptionSchema,
} from '../core/options/schemas.js';
import { createWorkload, type Workload } from './workload.js';

export const SCENARIO_NAMES = ['outage', 'blip', 'batch', 'overload', 'busy-blip', 'flaky', 'polling'] as const;
export type ScenarioName = (typeof SCENARIO_NAMES)[number];

/** A scenario with some parameters overridden. A parameter that the scenario does not have is an error. */
export interface ScenarioOptions {
  name: ScenarioName;
  /** Processes, each with a policy of its own, up to 100,000. Default: the scenario's. */
  clients?: Numeric;
  /** Calls per second from all clients together. Default: the scenario's. */
  callsPerSecond?: Numeric;
  /** Calls in a `batch`. Default 1,000. */
  calls?: Numeric;
  /** How often each call of a `batch` fails, up to 100. Default 1. */
  failures?: Numeric;
  /** How long the fault lasts, in ms or as text, from 1 s to an hour. Default: the scenario's. */
  faultDuration?: Duration;
  /** The latency of an idle server, in ms or as text, up to a minute. Default 20, and 200 in a `batch`. */
  latency?: Duration;
  /** The sigma of a log-normal distribution around `latency`, up to 2. At 1, one response in 100 takes ten times as long. Default 0. */
  latencySpread?: Numeric;
  /** How busy the server of `overload` and `busy-blip` is before the fault, above 0 and below 1. Default 0.8. */
  utilisation?: Numeric;
  /** The period of `polling`, in ms or as text, from 1 s to a day. Default `'5m'`. */
  period?: Duration;
}

export interface Scenario {
  readonly name: ScenarioName;
  readonly clients: number;
  readonly callsPerSecond: number;
  readonly calls: number;
  readonly faultDuration: number;
  readonly latency: number;
  readonly failures: number;
  readonly latencySpread: number;
  readonly utilisation: number;
  readonly period: number;
}

type ScenarioParameters = Omit<Scenario, 'name'>;

const LATENCY_DEFAULTS = { latency: 20, latencySpread: 0 };
const DEFAULTS: Record<ScenarioName, Partial<ScenarioParameters>> = {
  outage: { clients: 20, callsPerSecond: 1000, faultDuration: 60_000, ...LATENCY_DEFAULTS },
  blip: { clients: 4, callsPerSecond: 200, faultDuration: 3000, ...LATENCY_DEFAULTS },
  batch: { clients: 1, calls: 1000, failures: 1, ...LATENCY_DEFAULTS, latency: 200 },
  overload: { clients: 20, callsPerSecond: 800, faultDuration: 30_000, utilisation: 0.8, ...LATENCY_DEFAULTS },
  'busy-blip': { clients: 20, callsPerSecond: 800, faultDuration: 9000, utilisation: 0.8, ...LATENCY_DEFAULTS },
  flaky: { clients: 4, callsPerSecond: 200, faultDuration: 120_000, ...LATENCY_DEFAULTS },
  polling: { clients: 10_000, period: 300_000 },
};
const ZERO_PARAMETERS: ScenarioParameters = {
  clients: 0,
  callsPerSecond: 0,
  calls: 0,
  faultDuration: 0,
  failures: 0,
  latency: 0,
  latencySpread: 0,
  utilisation: 0,
  period: 0,
};

const MAX_CALL_COUNT = 1_000_000;
const WARM_UP_MS = 10_000;
const FLAKY_FAILURE_RATE = 0.2;

export const createCountSchema = (max: number): OptionSchema<number> =>
  createNumberSchema(
    `a whole number from 1 to ${max}`,
    (value) => Number.isInteger(value) && value >= 1 && value <= max,
  );
const nameSchema = createEnumSchema(...SCENARIO_NAMES);
const FIELDS: Fields<Scenario> = {
  name: nameSchema,
  clients: createCountSchema(100_000),
  callsPerSecond: createNumberSchema('a number from 1 to 50000', (value) => value >= 1 && value <= 50_000),
  calls: createCountSchema(MAX_CALL_COUNT),
  faultDuration: createDurationSchema('from 1 s to an hour', (value) => value >= 1000 && value <= 3_600_000),
  latency: createDurationSchema('from 1 ms to a minute', (value) => value >= 1 && value <= 60_000),
  failures: createCountSchema(100),
  latencySpread: createNumberSchema('a number from 0 to 2', (value) => value >= 0 && value <= 2),
  utilisation: createNumberSchema('a number above 0 and below 1', (value) => value > 0 && value < 1),
  period: createDurationSchema('from 1 s to a day', (value) => value >= 1000 && value <= 86_400_000),
};

export function createScenarioWorkload(scenario: Scenario): Workload {
  const { name, callsPerSecond, faultDuration, latency } = scenario;
  const common = { clientCount: scenario.clients, callsPerSecond, latency, latencySigma: scenario.latencySpread };
  if (name === 'batch')
    return createWorkload({ ...common, batchSize: scenario.calls, failureCount: scenario.failures });
  if (name === 'flaky') {
    return createWorkload({
      ...common,
      failureRate: FLAKY_FAILURE_RATE,
      faultEnd: Infinity,
      arrivalEnd: faultDuration,
    });
  }
  const faultEnd = WARM_UP_MS + faultDuration;
  const hasQueue = scenario.utilisation > 0;
  // A server with a queue needs time to drain it.
  const recoveryPeriodMs = hasQueue ? Math.max(94_000, 3 * faultDuration) : 20_000;
  return createWorkload({
    ...common,
    faultStart: WARM_UP_MS,
    faultEnd,
    arrivalEnd: faultEnd + recoveryPeriodMs,
    ...(name === 'overload' ? { faultCapacity: 0.5 } : { failureRate: 1 }),
    ...(hasQueue && { serviceTime: (1000 * scenario.utilisation) / callsPerSecond }),
    ...(name === 'blip' && { scoreStart: WARM_UP_MS, scoreEnd: faultEnd }),
  });
}

export function parseScenario(input: unknown, errorPrefix: string): Scenario {
  const { name: givenName, ...given } = isRecord(input)
    ? parseFields(FIELDS, input, errorPrefix, 'scenario.')
    : { name: parseField(nameSchema, input, errorPrefix, 'scenario') };
  const name = parseField(nameSchema, givenName, errorPrefix, 'scenario.name');
  const unsupportedKey = Object.keys(given).find((key) => !(key in DEFAULTS[name]));
  if (unsupportedKey) {
    const supportedKeys = Object.keys(DEFAULTS[name]).join(', ');
    throw new RetryConfigError(
      `${errorPrefix}: the scenario ${name} has no ${unsupportedKey}. It has: ${supportedKeys}.`,
    );
  }
  const scenario = { name, ...ZERO_PARAMETERS, ...DEFAULTS[name], ...given };
  const callCount = Math.round((scenario.callsPerSecond * createScenarioWorkload(scenario).arrivalEnd) / 1000);
  if (callCount <= MAX_CALL_COUNT) return scenario;
  throw new RetryConfigError(
    `${errorPrefix}: the scenario has ${callCount} calls, and the limit is ${MAX_CALL_COUNT}. Lower callsPerSecond or faultDuration.`,
  );
}

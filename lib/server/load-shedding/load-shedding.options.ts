import { type ParsedDirective, type Directive, parseDirective } from '../../core/directives/directive.js';
import { type Fields, isRecord, parseField, parseFields } from '../../core/options/parse-fields.js';
import type { Duration, Numeric } from '../../core/options/retry-options.js';
import {
  createNumberSchema,
  createEnumSchema,
  createSyncCallbackSchema,
  timeoutSchema,
  positiveDurationSchema,
} from '../../core/options/schemas.js';
import type { AsyncOptions } from '../../nest/retry-module.options.js';
import type { ClientInfo } from './client-info.js';

/** The load of the server when a request is evaluated. */
export interface Load {
  /** Admitted requests whose responses are still open, not counting this one. */
  readonly inFlight: number;
  /** How long this request has waited for the event loop since it was read, in ms. A critical one never waits. */
  readonly eventLoopDelay: number;
  /** Whether this request is shed unless `decide` admits it. */
  readonly wouldShed: boolean;
}

type Action = 'admit' | 'shed';

interface DetailedDecision {
  /** Whether to admit or shed the request. Default: `load.wouldShed` decides. */
  action?: Action;
  /** The minimum `Retry-After` delay if this request is shed, in ms or as text. Default: the module's `retryAfter`. */
  retryAfter?: Duration;
  /** Sent as `Retry-Control`, whether or not the request is shed. Default none. */
  directive?: Directive;
}

/** The return value of `decide`. With `undefined`, `load.wouldShed` decides. */
export type Decision = Action | DetailedDecision | undefined;

export interface LoadSheddingOptions {
  /** Normal requests are shed once this many are in flight, retries at 85% and background at 70%. Default no limit. */
  maxConcurrent?: Numeric;
  /** The longest wait of a normal request for the event loop, in ms or as text. `Infinity`: none. Default 500. */
  maxEventLoopDelay?: Duration;
  /** The minimum `Retry-After` delay of a shed request, in ms or as text, sent in whole seconds. Default `'1s'`. */
  retryAfter?: Duration;
  /** Whether the tags of this Express or Fastify request may raise its priority. Runs before guards. Default: never. */
  trust?(this: void, request: unknown): boolean;
  /** Overrides the shedding decision for a request, on any route without `@NeverShed()`. Default none. */
  decide?: (client: ClientInfo, load: Load) => Decision;
}

export interface LoadSheddingOptionsFactory {
  createLoadSheddingOptions(): LoadSheddingOptions | Promise<LoadSheddingOptions>;
}

export type LoadSheddingAsyncOptions = AsyncOptions<LoadSheddingOptions, LoadSheddingOptionsFactory>;

/** The validated options, with defaults applied. */
export interface SheddingConfig extends Pick<LoadSheddingOptions, 'trust' | 'decide'> {
  readonly maxConcurrent: number;
  readonly maxEventLoopDelay: number;
  readonly retryAfter: number;
}

export const MODULE_NAME = 'LoadSheddingModule';
export const SHEDDING_CONFIG = Symbol.for('nestjs-safe-retry/shedding-config');

const FIELDS: Fields<SheddingConfig> = {
  maxConcurrent: createNumberSchema(
    'a whole number from 1, or Infinity for no limit',
    (value) => value >= 1 && Math.floor(value) === value,
  ),
  maxEventLoopDelay: timeoutSchema,
  retryAfter: positiveDurationSchema,
  trust: createSyncCallbackSchema(),
  decide: createSyncCallbackSchema(),
};

export function parseSheddingConfig(options: unknown): SheddingConfig {
  return {
    maxConcurrent: Infinity,
    maxEventLoopDelay: 500,
    retryAfter: 1000,
    ...parseFields(FIELDS, options, MODULE_NAME),
  };
}

export interface ParsedDecision {
  readonly action?: Action;
  readonly retryAfter?: number;
  readonly directive?: ParsedDirective;
}

const actionSchema = createEnumSchema('admit', 'shed');
const DECISION_FIELDS: Fields<ParsedDecision> = {
  action: actionSchema,
  retryAfter: positiveDurationSchema,
  directive: parseDirective,
};

export function parseDecision(decision: unknown): ParsedDecision | undefined {
  if (decision === undefined || decision === null) return undefined;
  if (isRecord(decision)) return parseFields(DECISION_FIELDS, decision, `${MODULE_NAME}: decide`);
  return { action: parseField(actionSchema, decision, MODULE_NAME, 'the return value of decide') };
}

import { type Fields, parseFields } from '../../core/options/parse-fields.js';
import type { Duration } from '../../core/options/retry-options.js';
import { booleanSchema, timeoutSchema } from '../../core/options/schemas.js';
import type { AsyncOptions } from '../../nest/retry-module.options.js';

export interface RequestDeadlineOptions {
  /** The time that a request has to start its response, in ms or as text. Default: no timeout. */
  timeout?: Duration;
  /** Whether a disconnect cancels all requests (`true`) or none (`false`). Default: only GET and HEAD requests. */
  cancelOnDisconnect?: boolean;
}

export interface RequestDeadlineOptionsFactory {
  createRequestDeadlineOptions(): RequestDeadlineOptions | Promise<RequestDeadlineOptions>;
}

export type RequestDeadlineAsyncOptions = AsyncOptions<RequestDeadlineOptions, RequestDeadlineOptionsFactory>;

/** The validated options, with defaults applied. */
export interface DeadlineConfig {
  readonly timeout: number;
  readonly cancelOnDisconnect?: boolean;
}

export const MODULE_NAME = 'RequestDeadlineModule';
export const DEADLINE_CONFIG = Symbol.for('nestjs-safe-retry/deadline-config');

const FIELDS: Fields<DeadlineConfig> = { timeout: timeoutSchema, cancelOnDisconnect: booleanSchema };

export function parseDeadlineConfig(options: unknown): DeadlineConfig {
  return { timeout: Infinity, ...parseFields(FIELDS, options, MODULE_NAME) };
}

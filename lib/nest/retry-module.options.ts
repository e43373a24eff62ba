import type { FactoryProvider, ModuleMetadata, Provider, Type } from '@nestjs/common';
import { RetryConfigError } from '../core/errors.js';
import { type Fields, isRecord, parseField, parseFields } from '../core/options/parse-fields.js';
import { parseOptions } from '../core/options/parse-options.js';
import type { Duration, RetryDefaults, RetryOptions } from '../core/options/retry-options.js';
import {
  DEFAULT_OPTIONS,
  type ParsedOptions,
  mergeOptions,
  formatPolicyLabel,
  type ResolvedOptions,
} from '../core/options/resolved-options.js';
import { delaySchema, booleanSchema, nameSchema } from '../core/options/schemas.js';

export interface RetryModuleOptions {
  /** What every policy and decorated method of the application starts from. Default: the built-in defaults. */
  defaults?: RetryDefaults;
  /** Policies by name, for `@Retryable('name')` and `RetryService.policy('name')`. Default none. */
  policies?: Record<string, Omit<RetryOptions, 'name'>>;
  /** Write rate-limited lines about retries and give-ups to Nest's logger. Default true. */
  logging?: boolean;
  /** How long closing the application waits for running attempts and jobs, in ms or as text. Default `'3s'`. */
  shutdownTimeout?: Duration;
}

export interface RetryOptionsFactory {
  createRetryOptions(): RetryModuleOptions | Promise<RetryModuleOptions>;
}

/** Give one of `useFactory`, `useClass` and `useExisting`. */
export interface AsyncOptions<Options, Factory> extends Pick<ModuleMetadata, 'imports'> {
  /** Creates the options from the providers that `inject` lists. */
  useFactory?: FactoryProvider<Options>['useFactory'];
  /** The providers that `useFactory` gets. Default none. */
  inject?: FactoryProvider['inject'];
  /** A class that creates the options, and that the module creates. */
  useClass?: Type<Factory>;
  /** A class that creates the options, and that an imported module provides. */
  useExisting?: Type<Factory>;
}

export type RetryModuleAsyncOptions = AsyncOptions<RetryModuleOptions, RetryOptionsFactory>;

export interface RetryFeatureOptions {
  /** Policies by name. The whole application can use them, so each name must be unique in it. Default none. */
  policies?: RetryModuleOptions['policies'];
}

export interface RetryFeatureOptionsFactory {
  createRetryFeatureOptions(): RetryFeatureOptions | Promise<RetryFeatureOptions>;
}

export type RetryFeatureAsyncOptions = AsyncOptions<RetryFeatureOptions, RetryFeatureOptionsFactory>;

/** The options of one `forFeature` call after validation. */
export interface FeatureConfig {
  readonly policies: ReadonlyMap<string, ParsedOptions>;
}

/** The module's options after validation. */
export interface RetryConfig {
  readonly defaults: ResolvedOptions;
  readonly policies: ReadonlyMap<string, ParsedOptions>;
  readonly logging: boolean;
  readonly shutdownTimeout: number;
}

export const RETRY_CONFIG = Symbol.for('nestjs-safe-retry/config');
export const isConfigProvider = ({ token }: { token: unknown }): boolean => token === RETRY_CONFIG;
export const FEATURE_CONFIG = Symbol.for('nestjs-safe-retry/feature-config');
export const DEFAULT_CONFIG: RetryConfig = {
  defaults: DEFAULT_OPTIONS,
  policies: new Map(),
  logging: true,
  shutdownTimeout: 3000,
};

function parsePolicies(input: unknown, errorPrefix: string): Map<string, ParsedOptions> {
  if (!isRecord(input)) throw new RetryConfigError(`${errorPrefix}: policies must be an object of options by name.`);
  const policies = new Map<string, ParsedOptions>();
  for (const [key, options = {}] of Object.entries(input)) {
    const name = parseField(nameSchema, key, errorPrefix, 'the name of a policy');
    const parsed = parseOptions(options, 'policy', formatPolicyLabel(name));
    if ((parsed.name ?? name) !== name) {
      throw new RetryConfigError(`${formatPolicyLabel(name)}: its key is its name. Remove the name option.`);
    }
    policies.set(name, { ...parsed, name });
  }
  return policies;
}

const DEFAULTS_ERROR_PREFIX = 'RetryModule defaults';
const FIELDS: Fields<RetryConfig> = {
  defaults: (input) =>
    mergeOptions(DEFAULT_OPTIONS, parseOptions(input, 'defaults', DEFAULTS_ERROR_PREFIX), DEFAULTS_ERROR_PREFIX),
  policies: parsePolicies,
  logging: booleanSchema,
  shutdownTimeout: delaySchema,
};

export function parseConfig(options: unknown): RetryConfig {
  const config = { ...DEFAULT_CONFIG, ...parseFields(FIELDS, options, 'RetryModule') };
  for (const parsed of config.policies.values()) mergeOptions(config.defaults, parsed);
  return config;
}

export function parseFeatureConfig(options: unknown): FeatureConfig {
  const fields: Fields<FeatureConfig> = { policies: parsePolicies };
  return { policies: new Map(), ...parseFields(fields, options, 'RetryModule.forFeature()') };
}

/** The providers behind a `forRootAsync`: the value of `token` is the user's options after `parse`. */
export function createAsyncProviders<Options, Factory>(
  errorPrefix: string,
  token: symbol,
  { useFactory, inject = [], useClass, useExisting }: AsyncOptions<Options, Factory>,
  create: (factory: Factory) => Options | Promise<Options>,
  parse: (options: Options) => unknown,
): Provider[] {
  const factoryClass = useClass ?? useExisting;
  const createOptions = useFactory ?? (factoryClass && create);
  if (!createOptions || [useFactory, useClass, useExisting].filter(Boolean).length > 1) {
    throw new RetryConfigError(`${errorPrefix}: give exactly one of useFactory, useClass and useExisting.`);
  }
  const provider: FactoryProvider = {
    provide: token,
    inject: factoryClass ? [factoryClass] : inject,
    useFactory: async (...providers: [Factory]) => parse(await createOptions(...providers)),
  };
  return useClass ? [useClass, provider] : [provider];
}

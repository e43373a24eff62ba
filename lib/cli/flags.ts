import { parseArgs } from 'node:util';
import { RetryConfigError } from '../core/errors.js';
import { isRecord, suggestOptionName } from '../core/options/parse-fields.js';
import { DEFAULT_OPTIONS } from '../core/options/resolved-options.js';
import type { ScenarioOptions } from '../simulator/simulate.js';

export type Flags = Record<string, unknown>;

export interface Arguments {
  readonly positionals: string[];
  readonly flags: Flags;
}

export const OPTION_FLAGS = Object.keys(DEFAULT_OPTIONS);
/** The type makes this list every parameter of a scenario. */
export const SCENARIO_HELP: Record<Exclude<keyof ScenarioOptions, 'name'>, [example: string, meaning: string]> = {
  clients: ['20', 'Processes, each with a policy of its own'],
  callsPerSecond: ['1000', 'From all clients together'],
  faultDuration: ['1m', 'How long the fault lasts'],
  latency: ['20ms', 'The latency of an idle server'],
  latencySpread: ['0', 'Up to 2. At 1, one response in 100 takes ten times as long'],
  calls: ['1000', 'For batch: how many calls start at once'],
  failures: ['1', 'For batch: how often each call fails'],
  utilisation: ['0.8', 'For overload and busy-blip: how busy the server is before the fault'],
  period: ['5m', 'For polling'],
};
export const SCENARIO_FLAGS = Object.keys(SCENARIO_HELP);
export const SCORE_FLAGS = ['count', 'family'];
export const SIMULATE_FLAGS = ['scenario', 'seed', 'svg', ...SCENARIO_FLAGS, ...SCORE_FLAGS];
const SWITCHES = {
  help: { type: 'boolean', short: 'h' },
  version: { type: 'boolean', short: 'v' },
  json: { type: 'boolean' },
} as const;
const KNOWN_FLAGS = [...Object.keys(SWITCHES), 'preset', 'file', ...OPTION_FLAGS, ...SIMULATE_FLAGS];

const normalizeFlag = (flag: string): string => flag.toLowerCase().replace(/[-_]/g, '');

export function formatFlag(flag: string): string {
  return flag.length === 1 ? `-${flag}` : `--${flag.replace(/(?<=[a-z])[A-Z]/g, '-$&').toLowerCase()}`;
}

function toCamelCase(name: string): string {
  const text = name === name.toUpperCase() ? name.toLowerCase() : name;
  return text.replace(/[-_](.)/g, (_, letter: string) => letter.toUpperCase());
}

function findFlag(name: string): string {
  const flag = KNOWN_FLAGS.find((known) => normalizeFlag(known) === normalizeFlag(name));
  if (flag) return flag;
  const advice = suggestOptionName(name, KNOWN_FLAGS.map(formatFlag)) || ' See nestjs-safe-retry --help.';
  throw new RetryConfigError(`There is no flag ${formatFlag(name)}.${advice}`);
}

/** A negative number is a value, so that the error can name its flag. */
const isValue = (argument: string | undefined): boolean => argument !== undefined && !/^-[^\d.]/.test(argument);

/** Any retry option is a flag, with or without a value, so the flags are read from tokens instead of being declared. */
export function parseArguments(argv: string[]): Arguments {
  const { tokens } = parseArgs({ args: argv, options: SWITCHES, strict: false, tokens: true });
  const positionals: string[] = [];
  const flags: Flags = {};
  let valueIndex = -1;
  for (const token of tokens) {
    if (token.index === valueIndex || token.kind === 'option-terminator') continue;
    if (token.kind === 'positional') {
      positionals.push(token.value);
      continue;
    }
    const isNegated = token.name.startsWith('no-');
    const [name = '', ...path] = token.name.replace(/^no-/, '').split('.');
    const flag = findFlag(name);
    let value: string | boolean = token.value ?? !isNegated;
    if (flag in SWITCHES) value = value === true || value === 'true';
    else if (value === true && isValue(argv[token.index + 1])) value = argv[(valueIndex = token.index + 1)]!;
    // A flag may appear beside its own options, as in `--budget --budget.ratio 0.2`.
    const options = isRecord(flags[flag]) ? flags[flag] : undefined;
    if (path.length > 0) flags[flag] = { ...options, [toCamelCase(path.join('.'))]: value };
    else if (value !== true || !options) flags[flag] = value;
  }
  return { positionals, flags };
}

export function pickFlags(flags: Flags, keys: string[]): Flags {
  return Object.fromEntries(Object.entries(flags).filter(([key]) => keys.includes(key)));
}

/** A value that may be given as a positional or as a flag, but only once. */
export function getSingleValue(description: string, positionals: string[], flag: unknown): unknown {
  const given = flag === undefined ? positionals : [...positionals, flag];
  if (given.length <= 1) return given[0];
  throw new RetryConfigError(
    `Give one ${description}, not ${given.map((value) => JSON.stringify(value)).join(' and ')}.`,
  );
}

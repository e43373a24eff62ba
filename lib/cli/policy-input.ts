import { RetryPresets } from '../core/options/presets.js';
import { isRecord, parseField } from '../core/options/parse-fields.js';
import { parseOptions } from '../core/options/parse-options.js';
import {
  DEFAULT_OPTIONS,
  type ParsedOptions,
  mergeOptions,
  type ResolvedOptions,
} from '../core/options/resolved-options.js';
import { createEnumSchema } from '../core/options/schemas.js';
import { fileNameSchema, readJsonFile } from './files.js';
import { type Arguments, getSingleValue, type Flags, OPTION_FLAGS, pickFlags } from './flags.js';

const presetSchema = createEnumSchema(...(Object.keys(RetryPresets) as (keyof typeof RetryPresets)[]));

interface PolicyInput {
  /** Only the options that were given. */
  readonly overrides: ParsedOptions;
  readonly options: ResolvedOptions;
}

/** The preset, then the file, then the flags. `positionals` may name the file. */
export function parsePolicyInput({ positionals: words, flags }: Arguments, command: string): PolicyInput {
  const givenFile = getSingleValue('policy file', words, flags.file);
  const file = givenFile === undefined ? undefined : parseField(fileNameSchema, givenFile, command, '--file');
  const preset =
    flags.preset === undefined ? {} : RetryPresets[parseField(presetSchema, flags.preset, command, '--preset')];
  const sources = [
    parseOptions(preset, 'policy', command),
    file ? parseOptions(readJsonFile(file), 'policy', file) : {},
    parseOptions(pickFlags(flags, OPTION_FLAGS), 'policy', command),
  ];
  const merged: Flags = {};
  for (const [key, value] of sources.flatMap((overrides) => Object.entries<unknown>(overrides))) {
    const earlier = merged[key];
    merged[key] = isRecord(earlier) && isRecord(value) ? { ...earlier, ...value } : value;
  }
  return { overrides: merged, options: mergeOptions(DEFAULT_OPTIONS, merged, command) };
}

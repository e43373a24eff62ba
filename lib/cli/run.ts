import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { RetryConfigError } from '../core/errors.js';
import { RetryPresets } from '../core/options/presets.js';
import { parseField } from '../core/options/parse-fields.js';
import { createEnumSchema } from '../core/options/schemas.js';
import { runExplainCommand } from './explain-command.js';
import { type Arguments, parseArguments } from './flags.js';
import { HELP } from './help.js';
import { type ProgressStream, runSimulateCommand } from './simulate-command.js';

interface Streams {
  readonly stdout: { write(text: string): unknown };
  readonly stderr: ProgressStream;
}

const commandSchema = createEnumSchema('explain', 'simulate', 'help');

function getOutput(
  { positionals: [first = 'help', ...positionals], flags }: Arguments,
  { stderr }: Streams,
): string | Promise<string> {
  if (flags.version)
    return (createRequire(import.meta.url)('nestjs-safe-retry/package.json') as { version: string }).version;
  const command = flags.help ? 'help' : parseField(commandSchema, first, 'nestjs-safe-retry', 'the command');
  if (command === 'help') return HELP;
  const preset = positionals.find(
    (positional) => Object.hasOwn(RetryPresets, positional.toLowerCase()) && !existsSync(positional),
  );
  if (preset) throw new RetryConfigError(`${command}: ${preset} is a preset. Use --preset ${preset}.`);
  return command === 'explain'
    ? runExplainCommand({ positionals, flags })
    : runSimulateCommand({ positionals, flags }, stderr);
}

/** Runs the command line, and returns its exit code. */
export async function runCli(argv: string[], streams: Streams): Promise<number> {
  try {
    streams.stdout.write(`${await getOutput(parseArguments(argv), streams)}\n`);
    return 0;
  } catch (error) {
    if (!(error instanceof RetryConfigError)) throw error;
    streams.stderr.write(`${error.message.replace(/\s+/g, ' ')}\n`);
    return 2;
  }
}

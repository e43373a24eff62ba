import { RetryConfigError } from '../core/errors.js';
import { parseField } from '../core/options/parse-fields.js';
import { createEnumSchema } from '../core/options/schemas.js';
import { type ScoreOptions, scorePolicy } from '../simulator/score-policy.js';
import { SCENARIO_NAMES, simulate, type SimulationOptions } from '../simulator/simulate.js';
import { fileNameSchema, writeTextFile } from './files.js';
import {
  type Arguments,
  getSingleValue,
  pickFlags,
  type Flags,
  formatFlag,
  SCENARIO_FLAGS,
  SCORE_FLAGS,
} from './flags.js';
import { formatJson } from './format.js';
import { parsePolicyInput } from './policy-input.js';
import { renderScoreText } from './score-text.js';
import { renderSimulationSvg } from './simulation-svg.js';
import { renderSimulationText } from './simulation-text.js';

export interface ProgressStream {
  readonly isTTY?: boolean;
  write(text: string): unknown;
}

const TTY_PROGRESS_DELAY_MS = 1000;
const LOG_INTERVAL_MS = 5000;
const CLEAR_LINE = '\r\x1b[K';
const scenarioSchema = createEnumSchema(...SCENARIO_NAMES, 'generated');

/** Rewrites one line on a terminal, and writes a line every `LOG_INTERVAL_MS` otherwise. A short run shows nothing. */
async function runWithProgress<T>(
  stream: ProgressStream,
  operation: (report: (share: number) => void) => Promise<T>,
): Promise<T> {
  let nextReportAt = performance.now() + (stream.isTTY ? TTY_PROGRESS_DELAY_MS : LOG_INTERVAL_MS);
  try {
    return await operation((share) => {
      if (performance.now() < nextReportAt) return;
      const line = `Simulating: ${Math.floor(share * 100)}%`;
      stream.write(stream.isTTY ? CLEAR_LINE + line : `${line}\n`);
      if (!stream.isTTY) nextReportAt = performance.now() + LOG_INTERVAL_MS;
    });
  } finally {
    if (stream.isTTY) stream.write(CLEAR_LINE);
  }
}

const isFileName = (positional: string): boolean => /[./\\]/.test(positional);

function assertNoFlag(flags: Flags, unsupportedFlags: string[], scenario: string): void {
  const flag = unsupportedFlags.find((name) => name in flags);
  if (flag) throw new RetryConfigError(`simulate: ${formatFlag(flag)} does not apply to the scenario ${scenario}.`);
}

export async function runSimulateCommand({ positionals, flags }: Arguments, progress: ProgressStream): Promise<string> {
  const svg = flags.svg === undefined ? undefined : parseField(fileNameSchema, flags.svg, 'simulate', '--svg');
  const names = positionals.filter((positional) => !isFileName(positional));
  const name = parseField(
    scenarioSchema,
    getSingleValue('scenario', names, flags.scenario) ?? 'outage',
    'simulate',
    'the scenario',
  );
  const policy = parsePolicyInput({ positionals: positionals.filter(isFileName), flags }, 'simulate').overrides;
  assertNoFlag(flags, name === 'generated' ? ['svg', ...SCENARIO_FLAGS] : SCORE_FLAGS, name);

  // The simulator validates the values that are cast here.
  if (name === 'generated') {
    const options = { policy, ...pickFlags(flags, ['seed', ...SCORE_FLAGS]) } as ScoreOptions;
    const score = await runWithProgress(progress, (onProgress) => scorePolicy({ ...options, onProgress }));
    return flags.json ? formatJson(score) : renderScoreText(score);
  }
  if (name === 'polling' && Object.keys(policy).length > 0) {
    throw new RetryConfigError(
      'simulate: polling compares jitter modes, and takes no policy. Use --clients and --period.',
    );
  }
  const options = {
    scenario: { name, ...pickFlags(flags, SCENARIO_FLAGS) },
    policy,
    seed: flags.seed,
  } as SimulationOptions;
  const result = await runWithProgress(progress, (onProgress) => simulate({ ...options, onProgress }));
  if (svg) writeTextFile(svg, renderSimulationSvg(result));
  return flags.json ? formatJson(result) : renderSimulationText(result);
}

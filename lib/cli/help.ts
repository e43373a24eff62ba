import { RetryPresets } from '../core/options/presets.js';
import { SCENARIO_NAMES } from '../simulator/simulate.js';
import { SCENARIO_HELP, formatFlag } from './flags.js';

const scenarioLines = Object.entries(SCENARIO_HELP).map(
  ([flag, [example, meaning]]) => `  ${formatFlag(flag)} ${example}`.padEnd(28) + meaning,
);

export const HELP = `Usage:
  nestjs-safe-retry explain [policy.json] [flags]               Each attempt's delay range, and the worst case
  nestjs-safe-retry simulate [scenario] [policy.json] [flags]   A fleet with your policy, no retry and plain backoff
  nestjs-safe-retry --version

The policy is a preset, then a file, then flags. The later one wins.
  --preset NAME             ${Object.keys(RetryPresets).join(', ')}
  --file FILE               A JSON file of retry options
  --max-attempts 4          Calls in total, the first included, or Infinity
  --initial-delay 500ms     The first delay
  --multiplier 2            How much each delay grows
  --max-delay 30s           The maximum delay
  --jitter proportional     Or full, equal, decorrelated, none, or --jitter.add 500ms
  --attempt-timeout, --total-timeout, --no-budget, --budget.ratio 0.2, --circuit-breaker, and every other retry option

For simulate:
  --scenario outage         ${SCENARIO_NAMES.join(', ')}, generated
${scenarioLines.join('\n')}
  --seed 1                  The same seed gives the same result
  --svg FILE                Write a chart of load and success over time

For simulate generated, which scores your policy on random scenarios and lists its worst ones:
  --count 4                 Scenarios for each family
  --family NAME             Only this family, such as overload-fifo

For both:
  --json                    Print JSON, for scripts`;

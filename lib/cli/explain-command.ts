import { RETRY_AFTER_JITTER_RATIO } from '../core/retry/backoff.js';
import { RetryConfigError } from '../core/errors.js';
import { type Limit, resolveRateLimit } from '../core/limiters/rate-limit/rate-limit-options.js';
import type { ResolvedOptions } from '../core/options/resolved-options.js';
import { type Arguments, SIMULATE_FLAGS, formatFlag } from './flags.js';
import { formatDuration, formatJson, formatNumber, formatTable } from './format.js';
import { parsePolicyInput } from './policy-input.js';
import { type Range, type Schedule, computeSchedule } from './schedule.js';

function formatRange({ min, max }: Range): string {
  return min === max ? formatDuration(min) : `${formatDuration(min)} to ${formatDuration(max)}`;
}

function formatHeading({ maxAttempts, initialDelay, multiplier, maxDelay, jitter }: ResolvedOptions): string {
  const jitterMode = typeof jitter === 'string' ? jitter : `adds up to ${formatDuration(jitter.add)}`;
  return (
    `maxAttempts ${maxAttempts}, initialDelay ${formatDuration(initialDelay)}, multiplier ${multiplier}, ` +
    `maxDelay ${formatDuration(maxDelay)}, jitter ${jitterMode}`
  );
}

function formatSchedule({ attempts, mostAttempts }: Schedule): string {
  const ellipsisRow = ['...', '', ''];
  const rows = attempts.flatMap(({ attempt, wait, start, isCertain }, index) => [
    ...(attempt > index + 1 ? [ellipsisRow] : []),
    [`${formatNumber(attempt)}${isCertain ? '' : ' *'}`, attempt === 1 ? '' : formatRange(wait), formatRange(start)],
  ]);
  if (mostAttempts === Infinity) rows.push(ellipsisRow);
  return formatTable(['Attempt', 'Wait before it', 'Waited in all'], rows);
}

function formatWorstCase({ mostAttempts, worstWait, worstTotal }: Schedule): string {
  if (mostAttempts === Infinity && worstTotal === Infinity)
    return 'Worst case: the call may never end, since neither maxAttempts nor totalTimeout limits it.';
  const delaySummary = `Worst case: ${formatDuration(worstWait)} of waiting`;
  return worstTotal === Infinity
    ? `${delaySummary}, plus the attempts themselves, which have no time limit.`
    : `${delaySummary}, and ${formatDuration(worstTotal)} for the whole call.`;
}

function formatLimit({ limit, interval, shared }: Limit): string {
  return `${formatNumber(limit)} per ${formatDuration(interval)}${shared ? ' (shared)' : ''}`;
}

/** The delays that the schedule does not include. */
function listAdditionalDelays({
  maxAttempts,
  maxRetryAfter,
  jitter,
  budget,
  concurrency,
  rateLimit,
  totalTimeout,
}: ResolvedOptions): string[] {
  const maxRetryAfterMs = maxRetryAfter * (jitter === 'none' ? 1 : 1 + RETRY_AFTER_JITTER_RATIO);
  const hasRetries = maxAttempts > 1;
  const formatCapped = (wait: number): string => formatDuration(Math.min(wait, totalTimeout));
  return [
    hasRetries &&
      maxRetryAfterMs > 0 &&
      `a server's Retry-After can stretch a wait to ${formatCapped(maxRetryAfterMs)}`,
    hasRetries && budget && !budget.strict && `the budget can hold a call for ${formatCapped(budget.maxWait)} in all`,
    concurrency && `an attempt can queue ${formatCapped(concurrency.maxWait)} for a permit`,
    rateLimit &&
      `an attempt can wait ${formatCapped(resolveRateLimit(rateLimit).maxWait)} for the rate limit of ${rateLimit.map(formatLimit).join(' and ')}`,
  ].filter((line) => typeof line === 'string');
}

function describeAttempts({ hedging, idleTimeout, maxAttempts }: ResolvedOptions): string[] {
  const lines: string[] = [];
  if (hedging && maxAttempts > 1) {
    const { delay, maxHedges, maxExtraLoad } = hedging;
    const threshold = delay === undefined ? 'is slower than most recent ones' : `takes over ${formatDuration(delay)}`;
    lines.push(
      `Hedging: an idempotent attempt that ${threshold} gets up to ${Math.min(maxHedges, maxAttempts - 1)} more in parallel. ` +
        `Hedges count against maxAttempts, and add up to ${formatNumber(100 * maxExtraLoad, 1)}% of load.`,
    );
  }
  if (idleTimeout !== Infinity) lines.push(`A stream times out after ${formatDuration(idleTimeout)} without a value.`);
  return lines;
}

export function runExplainCommand(input: Arguments): string {
  const unsupportedFlag = SIMULATE_FLAGS.find((flag) => flag in input.flags);
  if (unsupportedFlag) throw new RetryConfigError(`explain: ${formatFlag(unsupportedFlag)} is a flag of simulate.`);
  const { options } = parsePolicyInput(input, 'explain');
  const schedule = computeSchedule(options);
  if (input.flags.json) return formatJson(schedule);

  const lines = [formatHeading(options), formatSchedule(schedule)];
  const limit = `the totalTimeout of ${formatDuration(options.totalTimeout)}`;
  if (schedule.attempts.some(({ isCertain }) => !isCertain)) lines.push(`* Only if it still fits in ${limit}.`);
  if (schedule.mostAttempts < options.maxAttempts) lines.push(`No more attempts fit in ${limit}.`);
  lines.push(formatWorstCase(schedule), ...describeAttempts(options));
  const additionalDelays = listAdditionalDelays(options).map((line) => `  - ${line}`);
  if (additionalDelays.length > 0)
    lines.push(options.totalTimeout === Infinity ? 'On top of that:' : `Within ${limit}:`, ...additionalDelays);
  return lines.join('\n');
}

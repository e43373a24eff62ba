import { classifyFailure } from '../../classification/classify-failure.js';
import type { Failure } from '../../classification/failure.js';
import { RESULT_REJECTED } from '../../core/retry/retry-decision.js';
import { RetryConfigError } from '../../core/errors.js';
import type { RetryEvent } from '../../core/events.js';
import type { GiveUpReason } from '../../core/reasons.js';
import { getFailureDetails, sanitizeIdentifier } from './failure-details.js';

const DIRECTIVE_REMEDIATION = "remove the directive, or wait if it came in a server's Retry-Control header";

const REMEDIATION_MESSAGES: Record<GiveUpReason, string | undefined> = {
  'not-retryable': 'list it in retryOn if a retry can help',
  'not-idempotent': 'it may have taken effect; set idempotent if running it twice is harmless',
  'retry-on': 'add it to retryOn',
  'never-retry-on': 'remove it from neverRetryOn',
  'already-emitted': 'set resetAttemptsAfter if the subscriber can take values twice',
  'not-replayable': 'it has read a stream or an iterator; pass a buffer, or create the stream inside the attempt',
  'aborted-transaction': 'it ran inside a failed transaction; put the retry around the transaction',
  'hook-failed': 'beforeRetry or retryOnResult threw',
  aborted: undefined,
  'circuit-open': 'see circuitBreaker',
  'adaptive-throttle': 'see adaptiveThrottle',
  'rate-limit': 'make fewer calls, or raise rateLimit.maxWait',
  'queue-full': 'raise concurrency.queue; the queues of rateLimit and shareRetryAfter hold 100,000 calls',
  'queue-timeout': 'raise concurrency.maxWait or concurrency.limit',
  outage: 'BullMQ jobs stay queued until a probe succeeds or maxOutage elapses',
  'shared-retry-after': 'raise maxRetryAfter or turn off shareRetryAfter',
  paused: DIRECTIVE_REMEDIATION,
  'feature-blocked': DIRECTIVE_REMEDIATION,
  'total-timeout': 'raise totalTimeout',
  shutdown: undefined,
  'max-attempts': 'raise maxAttempts',
  'max-retry-after': 'raise maxRetryAfter',
  budget: 'many calls are failing; see budget',
  nested: 'an inner policy gave up already; set retryNested to retry again',
  period: 'the next wait is longer than the period; lower maxDelay',
};

/** Quoted, so that a line break in a name cannot start a line of its own. JSON leaves some breaks and controls as they are. */
const quoteText = (text: string): string =>
  JSON.stringify(text).replace(
    /[\x7f-\x9f\u2028\u2029]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );

function describeFailure(failure: Failure & { readonly error: unknown }): string {
  const { kind, retryAfter, evidence, error } = failure;
  const { limit, refusal, status, code, reply } = getFailureDetails(error, failure);
  const details = [
    limit && `exceeded ${limit}`,
    refusal && `rejected by an inner policy (${refusal})`,
    evidence,
    status && !evidence?.endsWith(String(status)) && `status ${status}`,
    code,
    reply && `reply ${reply}`,
    retryAfter !== undefined && `Retry-After ${retryAfter} ms`,
  ];
  return [`${kind} failure`, ...details.filter(Boolean)].join(', ');
}

/**
 * Formats the top stack frame of `error` and the nearest application frames. Omits the message, which often contains a
 * URL, SQL or an address. Uses one line, because grep and log collectors process each line separately.
 */
function describeFault(error: unknown): string {
  if (error instanceof RetryConfigError) return quoteText(error.message);
  const { name, message, stack } = Object(error) as Partial<Error>;
  const frames =
    String(stack)
      .replace(String(message), '')
      .match(/(?<=^ {4})at .*:\d+:\d+\)?$/gm) ?? [];
  const selectedFrames = frames
    .filter((frame, index) => index === 0 || !/node_modules|[ (]node:/.test(frame))
    .slice(0, 3);
  const failure = describeFailure({ ...classifyFailure(error), error });
  return [`${sanitizeIdentifier(name) ?? 'a value'} (${failure})`, ...selectedFrames].join(', ');
}

function formatReason(reason: GiveUpReason): string {
  return REMEDIATION_MESSAGES[reason] ? `${reason} (${REMEDIATION_MESSAGES[reason]})` : reason;
}

export function formatEvent(event: RetryEvent): string {
  switch (event.type) {
    case 'retry':
      return `${quoteText(event.policy)}: attempt ${event.attempt}: ${describeFailure(event)}; next in ${event.delay} ms`;
    case 'give-up':
      return `${quoteText(event.policy)}: attempt ${event.attempts}: ${describeFailure(event)}; gave up: ${formatReason(event.reason)}`;
    case 'refusal':
      return `${quoteText(event.policy)}: rejected a call: ${formatReason(event.reason)}`;
    case 'hedge':
      return `${quoteText(event.policy)}: attempt ${event.attempt} started as a hedge after ${event.delay} ms`;
    case 'breaker':
      return `${quoteText(event.policy)}: the circuit is ${event.state}`;
    case 'directive': {
      const target = event.policy === undefined ? 'All policies' : quoteText(event.policy);
      return `${target}: ${event.action} a directive (${event.source})${event.problem ? `: ${quoteText(event.problem)}` : ''}`;
    }
    case 'shed':
      return `Shed a ${event.priority} request: ${event.cause}`;
    case 'fault':
      return `${quoteText(event.policy)}: ${event.source} failed with ${describeFault(event.error)}`;
  }
}

export function isPolling(event: RetryEvent): boolean {
  return event.type === 'retry' && event.code === RESULT_REJECTED.code;
}

/** Polling and cancellation are not failures, so they are logged at debug level. */
export function getLogLevel(event: RetryEvent): 'error' | 'warn' | 'debug' {
  if (event.type === 'fault') return 'error';
  if (event.type === 'hedge') return 'debug';
  return isPolling(event) || (event.type === 'give-up' && event.kind === 'aborted') ? 'debug' : 'warn';
}

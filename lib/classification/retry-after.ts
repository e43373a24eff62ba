import ms from 'ms';
import { parseDictionary, parseList } from 'structured-headers';

/** Response headers by lower-case name. */
export type HeaderMap = ReadonlyMap<string, string>;

interface ReportedLimit {
  remaining: number | undefined;
  /** Milliseconds until the limit resets. */
  resetMs: number | undefined;
}

/** A rate limit whose remaining count a response reports. */
export type Quota = ReportedLimit & { remaining: number };

const NUMBER = /^\d+(\.\d+)?$/;
const TIME_OF_DAY = /\d:\d\d:\d\d/;
const ENDS_IN_ZONE = /(GMT|UTC?|Z|[ECMP][SD]T|[+-]\d\d:?\d\d)$/i;
/** As a delay this is 31 years, so a larger reset is a point in time. */
const EARLIEST_EPOCH_SECONDS = 1e9;

const DURATION = /^(\d{1,9}(\.\d{1,9})?(ms|s|m|h)){1,4}$/i;
const RETRY_AFTER_HEADER = /(^|-)retry-?(after|in)(-|$)/;
const RATE_LIMIT_HEADER = /^(.*rate-?limit.*?)-(remaining|reset)(?:-after)?(.*?)(?:-ms)?$/;
const MILLISECOND_HEADER = /-(ms|millis|milliseconds)$/;
const RETRY_HEADER = /^date$|retry-?(after|in)|rate-?limit|should-retry$/;

/** Whether classification reads the response header `lowerCaseName`: a delay, a rate limit, `Date` or a retry flag. */
export function isRetryHeader(lowerCaseName: string): boolean {
  return RETRY_HEADER.test(lowerCaseName);
}

/** Whether `lowerCaseName` is `Retry-After` or a vendor's spelling of it, such as `x-ms-retry-after-ms`. */
export function isRetryAfterHeader(lowerCaseName: string): boolean {
  return RETRY_AFTER_HEADER.test(lowerCaseName);
}

/** Returns the delay in milliseconds that a response requests. */
export function parseRetryDelay(headers: HeaderMap, status: number): number | undefined {
  const delayMs =
    parseNumericHeader(headers.get('retry-after-ms'), 1) ??
    parseNumericHeader(headers.get('x-ms-retry-after-ms'), 1) ??
    parseNumericHeader(headers.get('x-amz-retry-after'), 1) ??
    parseRetryAfter(headers.get('retry-after'), headers) ??
    parseVendorRetryAfter(headers) ??
    getResetDelay(parseRateLimitField(headers.get('ratelimit')), status) ??
    getResetDelay(parseRateLimitHeaders(headers), status);
  return delayMs && Math.min(Math.ceil(delayMs), Number.MAX_SAFE_INTEGER);
}

/** Returns each rate limit that a response reports, whether or not it is exhausted. */
export function parseQuotas(headers: HeaderMap): Quota[] {
  const limits = [...parseRateLimitField(headers.get('ratelimit')), ...parseRateLimitHeaders(headers)];
  return limits.filter((limit): limit is Quota => limit.remaining !== undefined);
}

/** A header that was sent twice arrives as a list. */
function parseNumericHeader(value: string | undefined, unit: number): number | undefined {
  const parts = value?.split(',').map((part) => part.trim());
  return parts?.every((part) => NUMBER.test(part)) ? Math.max(...parts.map(Number)) * unit : undefined;
}

function getMaxDelay(delays: (number | undefined)[]): number | undefined {
  const usable = delays.filter((delay): delay is number => delay !== undefined && delay >= 0);
  return usable.length > 0 ? Math.max(...usable) : undefined;
}

function parseRetryAfter(value: string | undefined, headers: HeaderMap): number | undefined {
  return parseNumericHeader(value, 1000) ?? parseDuration(value) ?? getDelayUntil(parseHttpDate(value), headers);
}

/** `Date.parse` alone would take "-1" for a date, and the asctime form for local time. */
function parseHttpDate(value = ''): number | undefined {
  if (!TIME_OF_DAY.test(value)) return undefined;
  const zone = ENDS_IN_ZONE.test(value) ? '' : /\dT\d/i.test(value) ? 'Z' : ' GMT';
  return Date.parse(value + zone) || undefined;
}

/** Measured on the server's clock where it shows one, since ours may differ. */
function getDelayUntil(time: number | undefined, headers: HeaderMap): number | undefined {
  return time && Math.max(0, time - (parseHttpDate(headers.get('date')) ?? Date.now()));
}

/** Vendors add a prefix or a unit, and `@nestjs/throttler` adds the name of the throttler. */
function parseVendorRetryAfter(headers: HeaderMap): number | undefined {
  const delays = [...headers]
    .filter(([name]) => isRetryAfterHeader(name))
    .map(([name, value]) =>
      MILLISECOND_HEADER.test(name) ? parseNumericHeader(value, 1) : parseRetryAfter(value, headers),
    );
  return getMaxDelay(delays);
}

/** Servers report a reset with every response. It is a delay only when that limit is exhausted. */
function getResetDelay(limits: ReportedLimit[], status: number): number | undefined {
  const exhausted = limits.filter(({ remaining }) => (remaining === undefined ? status === 429 : remaining === 0));
  return getMaxDelay(exhausted.map(({ resetMs }) => resetMs));
}

/** `"name";r=0;t=30` for each limit, or `remaining=0, reset=30` as earlier drafts have it. */
function parseRateLimitField(value: string | undefined): Quota[] {
  if (!value) return [];
  const createQuota = (remaining: unknown, reset: unknown): Quota[] =>
    typeof remaining === 'number' && remaining >= 0
      ? [{ remaining, resetMs: typeof reset === 'number' && reset >= 0 ? reset * 1000 : undefined }]
      : [];
  const field = value.toLowerCase().replace(/^(?=[rt]=)/, 'unnamed;');
  try {
    if (field.includes('remaining=')) {
      const members = parseDictionary(field);
      return createQuota(members.get('remaining')?.[0], members.get('reset')?.[0]);
    }
    return parseList(field).flatMap(([, limit]) => createQuota(limit.get('r'), limit.get('t')));
  } catch {
    return [];
  }
}

/** Pairs headers whose names differ only in "remaining" and "reset", such as `x-ratelimit-reset-tokens`. */
function parseRateLimitHeaders(headers: HeaderMap): ReportedLimit[] {
  const limits = new Map<string, ReportedLimit>();
  for (const [name, value] of headers) {
    const [, prefix, field, suffix] = RATE_LIMIT_HEADER.exec(name) ?? [];
    if (!field) continue;
    const limit = limits.getOrInsert(`${prefix}/${suffix}`, { remaining: undefined, resetMs: undefined });
    if (field === 'remaining') limit.remaining = parseNumericHeader(value, 1);
    else limit.resetMs = getMaxDelay([limit.resetMs, parseReset(name, value, headers)]);
  }
  return [...limits.values()];
}

function parseReset(name: string, value: string, headers: HeaderMap): number | undefined {
  const reset = parseNumericHeader(value, 1);
  if (reset === undefined) return parseDuration(value) ?? getDelayUntil(parseHttpDate(value), headers);
  if (reset < EARLIEST_EPOCH_SECONDS) return MILLISECOND_HEADER.test(name) ? reset : reset * 1000;
  return getDelayUntil(reset < EARLIEST_EPOCH_SECONDS * 1000 ? reset * 1000 : reset, headers);
}

/** Parses Go's duration format, such as OpenAI's `6m0s`. */
function parseDuration(value = ''): number | undefined {
  if (!DURATION.test(value)) return undefined;
  return value.split(/(?<=[a-z])(?=\d)/i).reduce((total, part) => total + ms(part as ms.StringValue), 0);
}

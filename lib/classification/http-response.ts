import { parseRetryDelay, type HeaderMap } from './retry-after.js';
import { isObject, asArray, MAX_ENTRIES, getPath, getProperty, asString } from '../util/properties.js';
import { type ErrorProperties, getErrorProperties } from './error-properties.js';

/** The HTTP response of an error, normalized across clients. */
export interface HttpResponseInfo {
  readonly status: number;
  /** Undefined for an exception that was created locally and not from a response. */
  readonly headers: HeaderMap | undefined;
  readonly body: unknown;
  readonly retryAfter: number | undefined;
  /** GitHub's 403 or 429 for a limit that its rate-limit headers do not show. */
  readonly isSecondaryRateLimit: boolean;
}

const MAX_HEADER_LENGTH = 1024;
const MAX_BODY_LENGTH = 16_384;
const SECONDARY_RATE_LIMIT = /secondary rate limit|abuse detection/i;
/** GitHub's documented minimum when the response gives no delay. */
const SECONDARY_RATE_LIMIT_DELAY_MS = 60_000;

const HEADER_PATHS = [
  ['response', 'headers'],
  ['$response', 'headers'], // AWS
  ['responseHeaders'], // the AI SDK
  ['headers'],
  ['httpHeaders'],
  ['rawResponse', 'headers'], // generated SDKs
  ['httpResponse', 'headers'],
  ['meta', 'headers'], // Elasticsearch
];

const BODY_PATHS = [['response', 'data'], ['data'], ['body'], ['responseBody'], ['response', 'body']];

export function getResponseInfo(
  error: unknown,
  properties: ErrorProperties = getErrorProperties(error),
): HttpResponseInfo | undefined {
  const { response } = properties;
  // The error's own status comes first, because in a Nest exception `response` is the body.
  const status =
    parseStatus(300, properties.status) ??
    parseStatus(300, properties.statusCode) ??
    parseStatus(200, getProperty(response, 'status')) ??
    parseStatus(200, getProperty(response, 'statusCode')) ??
    parseStatus(200, getProperty(properties.awsMetadata, 'httpStatusCode'));
  if (status === undefined) return undefined;
  const headers = createHeaderMap(findPath(error, HEADER_PATHS));
  const body = parseBody(findPath(error, BODY_PATHS));
  const isSecondaryRateLimit =
    (status === 403 || status === 429) &&
    [properties.message, getProperty(body, 'message')].some((message) => SECONDARY_RATE_LIMIT.test(asString(message)));
  const retryAfter =
    (headers && parseRetryDelay(headers, status)) ?? (isSecondaryRateLimit ? SECONDARY_RATE_LIMIT_DELAY_MS : undefined);
  return { status, headers, body, retryAfter, isSecondaryRateLimit };
}

/** Returns the value at the first of `paths` that has one. */
function findPath(error: unknown, paths: readonly string[][]): unknown {
  for (const path of paths) {
    const value = getPath(error, ...path);
    if (value !== undefined && value !== null) return value;
  }
  return undefined;
}

/** The method that the caller asked for. After a redirect, axios's `request` shows the last hop's instead. */
export function getRequestMethod({ config, options, request, response }: ErrorProperties): string | undefined {
  const method =
    getProperty(config, 'method') ??
    getProperty(options, 'method') ??
    getProperty(request, 'method') ??
    getProperty(getProperty(response, 'request'), 'method');
  return typeof method === 'string' && method ? method.toUpperCase() : undefined;
}

/** Whether a server answered the request with a redirect before this failure, as axios, got and ky show it. */
export function wasRedirected({ request, response }: ErrorProperties): boolean {
  return Boolean(
    getProperty(request, '_redirectCount') ||
    getProperty(getProperty(request, '_redirectable'), '_redirectCount') ||
    getProperty(getProperty(request, 'redirectUrls'), 'length') ||
    getProperty(response, 'redirected'),
  );
}

/** A child process's exit code is called `status` too, hence the lower bound. */
function parseStatus(minStatus: number, value: unknown): number | undefined {
  const status = typeof value === 'string' ? Number(value) : value;
  return typeof status === 'number' && Number.isInteger(status) && status >= minStatus && status < 600
    ? status
    : undefined;
}

function createHeaderMap(source: unknown): HeaderMap | undefined {
  if (!isObject(source)) return undefined;
  const headers = new Map<string, string>();
  try {
    const entries = Symbol.iterator in source ? (source as Iterable<[unknown, unknown]>) : Object.entries(source);
    let headerCount = 0;
    for (const [name, value] of entries) {
      if (++headerCount > MAX_ENTRIES) break;
      const joined = Array.isArray(value) ? asArray(value).join() : String(value);
      if (joined.length <= MAX_HEADER_LENGTH) headers.set(asString(name).toLowerCase(), joined.trim());
    }
  } catch {
    // The status still counts when the headers cannot be read.
  }
  return headers;
}

/** got leaves a JSON body as text. */
function parseBody(body: unknown): unknown {
  if (typeof body !== 'string' || body.length > MAX_BODY_LENGTH || !body.startsWith('{')) return body;
  try {
    return JSON.parse(body);
  } catch {
    return undefined;
  }
}

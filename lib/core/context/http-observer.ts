import type { ClientRequest, IncomingMessage } from 'node:http';
import type { ClientHttp2Stream } from 'node:http2';
import { classifyFailure } from '../../classification/classify-failure.js';
import { type HeaderMap, isRetryHeader } from '../../classification/retry-after.js';
import { isTelemetryRequest } from '../../classification/telemetry-request.js';
import { type AttemptScope, getStartingAttemptScope, recordUnattributedRequest } from './attempt-scope.js';
import { getUndiciScope, isQueuedGrpcCall, isUndiciStream, recordUndiciRedirect } from './client-attribution.js';
import type { ObservedRequest } from './observed-request.js';
import type { ChannelListeners } from './observer-subscription.js';

const MAX_HEADER_LENGTH = 1024;
const NGHTTP2_REFUSED_STREAM = 7;

/** Names and values in turn, or an object. */
type RawHeaders = readonly unknown[] | Readonly<Record<string, unknown>>;

interface UndiciRequest {
  readonly method: string;
  readonly headers: RawHeaders | string;
}

/** Only the event that creates a request runs in the context of its attempt, so later events use the client's object. */
const requests = new WeakMap<object, ObservedRequest>();

function selectHeaders(headers: RawHeaders | string, isSelected: (lowerCaseName: string) => boolean): HeaderMap {
  const selected = new Map<string, string>();
  const addHeader = (rawName: unknown, rawValue: unknown): void => {
    const name = (rawName as Buffer | string).toString('latin1').toLowerCase();
    if (!isSelected(name)) return;
    const value = (selected.has(name) ? `${selected.get(name)},` : '') + String(rawValue).trim();
    if (value.length <= MAX_HEADER_LENGTH) selected.set(name, value);
  };
  // undici 5 keeps the headers of a request as text.
  const list = typeof headers === 'string' ? headers.split(/: |\r\n/) : headers;
  if (Array.isArray(list)) for (let index = 0; index < list.length; index += 2) addHeader(list[index], list[index + 1]);
  else for (const name of Object.keys(list)) addHeader(name, (list as Record<string, unknown>)[name]);
  return selected;
}

function observeRequest(
  scope: AttemptScope | undefined,
  key: object,
  method: string,
  getHeaders: () => RawHeaders | string,
): void {
  // A CONNECT only opens a tunnel through a proxy.
  if (!scope || method === 'CONNECT') return;
  const isTelemetry = (): boolean => isTelemetryRequest((isSelected) => selectHeaders(getHeaders(), isSelected));
  const request = scope.observeRequest(method.toUpperCase(), isTelemetry);
  if (request) requests.set(key, request);
}

function recordSent(key: object): void {
  const request = requests.get(key);
  if (request) request.wasSent = true;
}

function recordResponse(key: object, status: number, headers: RawHeaders): void {
  const isSelected = status === 408 ? (name: string) => name === 'content-type' || isRetryHeader(name) : isRetryHeader;
  requests.get(key)?.recordResponse(status, selectHeaders(headers, isSelected));
}

/** `node:http` has no event for a request's first byte on the wire, so it counts as sent unless connecting failed. */
function recordNodeError({ request, error }: { request: ClientRequest; error: unknown }): void {
  if (!requests.has(request)) return;
  if (request.socket && classifyFailure(error).kind !== 'transient') recordSent(request);
  requests.get(request)!.recordError();
}

function observeHttp2Stream({ stream, headers }: { stream: ClientHttp2Stream; headers: RawHeaders }): void {
  if (isUndiciStream(stream)) return;
  const scope = getStartingAttemptScope();
  const selected = selectHeaders(headers, (name) => name === ':method' || name === 'user-agent');
  if (!isQueuedGrpcCall(stream, selected.get('user-agent'), scope)) {
    observeRequest(scope, stream, selected.get(':method') ?? 'GET', () => headers);
  } else if (!isTelemetryRequest((isSelected) => selectHeaders(headers, isSelected))) recordUnattributedRequest();
}

/** A server that refuses a stream guarantees that it has not processed it (RFC 9113, section 8.7). */
function recordHttp2Error({ stream }: { stream: ClientHttp2Stream }): void {
  const request = requests.get(stream);
  if (stream.rstCode === NGHTTP2_REFUSED_STREAM) request?.markNotApplied();
  request?.recordError();
}

/** Reports the requests of undici (which includes `fetch`), `node:http` and `node:http2` to the current attempt. */
export const HTTP_LISTENERS: ChannelListeners = {
  'undici:request:create': ({ request }: { request: UndiciRequest }) =>
    observeRequest(getUndiciScope(request), request, request.method, () => request.headers),
  'undici:client:sendHeaders': ({ request }: { request: object }) => recordSent(request),
  'undici:request:headers': (message: { request: object; response: { statusCode: number; headers: RawHeaders } }) => {
    const { statusCode, headers } = message.response;
    if (statusCode >= 300 && statusCode < 400) recordUndiciRedirect(message.request);
    recordResponse(message.request, statusCode, headers);
  },
  'undici:request:error': ({ request }: { request: object }) => requests.get(request)?.recordError(),

  'http.client.request.created': ({ request }: { request: ClientRequest }) =>
    observeRequest(getStartingAttemptScope(), request, request.method, () => request.getHeaders()),
  'http.client.response.finish': ({ request, response }: { request: object; response: IncomingMessage }) =>
    recordResponse(request, response.statusCode!, response.rawHeaders),
  'http.client.request.error': recordNodeError,

  'http2.client.stream.created': observeHttp2Stream,
  'http2.client.stream.start': ({ stream }: { stream: object }) => recordSent(stream),
  'http2.client.stream.finish': ({ stream, headers }: { stream: object; headers: Record<string, unknown> }) =>
    recordResponse(stream, Number(headers[':status']), headers),
  'http2.client.stream.error': recordHttp2Error,
};

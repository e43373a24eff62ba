import type { Readable } from 'node:stream';

export type BodyStream = ReadableStream | Readable;

export interface HttpResponse {
  readonly status: number;
}

/** One attempt at a request: what it adds, and whether it may have been redirected. */
export interface AttemptRequest {
  readonly signal: AbortSignal | undefined;
  /** Meant for the request's own origin alone. */
  readonly headers: Readonly<Record<string, string>> | undefined;
  /** From the body factory. */
  readonly body: unknown;
  redirected: boolean;
}

/** One request, independent of the client. It has one implementation for fetch and one for axios. */
export interface HttpTransport<R extends HttpResponse> {
  /** In upper case. */
  readonly method: string;
  readonly origin: string | undefined;
  readonly signal: AbortSignal | undefined;
  /** What `fallback` and `beforeRetry` get as `args`. */
  readonly args: unknown[];
  /** The request's body, if it is a stream. */
  readonly oneShotBody: BodyStream | undefined;
  getRequestHeader(name: string): unknown;
  /** For all attempts. */
  setRequestHeader(name: string, value: string): void;
  send(request: AttemptRequest): Promise<R>;
  /** The response that came with an error of `send`. */
  getErrorResponse?(error: unknown): R | undefined;
  /** Whether the response may come from another origin than the one that was called. */
  isCrossOrigin(response: R): boolean;
  getResponseHeader(response: R, name: string): unknown;
  /** The body, if it is still a stream. */
  getBodyStream(response: R): BodyStream | undefined;
  /** Readies a response for the classifier and the policy's predicates. Gives the body, unless the response shows it. */
  inspect(response: R): unknown;
  fromFallback(value: unknown): R;
  /** For a way to cancel that is not a signal. Returns how to stop listening. */
  onCancel?(cancel: () => void): (() => void) | undefined;
}

/** Most requests go where the one before went, and parsing a URL costs more than the rest of a call. */
let cachedOrigin: { readonly origin: string; readonly prefix: string } | undefined;

export function getOrigin(url: string): string | undefined {
  try {
    if (cachedOrigin && (url === cachedOrigin.origin || url.startsWith(cachedOrigin.prefix)))
      return cachedOrigin.origin;
    const { origin } = new URL(url);
    if (origin !== 'null') cachedOrigin = { origin, prefix: `${origin}/` };
    return origin;
  } catch {
    // The client has its own error for this.
    return undefined;
  }
}

/** A redirect after any other method may mean "done, see there". */
export function isSafeMethod(method: string): boolean {
  return method === 'GET' || method === 'HEAD';
}

/** Web streams, Node streams, generators, and the forms of the `form-data` package. */
export function isStream(body: unknown): body is BodyStream {
  return typeof body === 'object' && body !== null && (Symbol.asyncIterator in body || 'pipe' in body);
}

/** `names` are in lower case. */
export function omitHeaders<T>(headers: Readonly<Record<string, T>>, names: readonly string[]): Record<string, T> {
  const kept: Record<string, T> = {};
  for (const name of Object.keys(headers)) if (!names.includes(name.toLowerCase())) kept[name] = headers[name]!;
  return kept;
}

export function getHeaderNames(headers: object | undefined): string[] {
  return Object.keys(headers ?? {}).map((name) => name.toLowerCase());
}

/** A plain object, from headers in any form that fetch takes. */
export function copyHeaders(headers: RequestInit['headers']): Record<string, string> | undefined {
  if (!headers) return undefined;
  return Symbol.iterator in headers
    ? Object.fromEntries(new Headers(headers))
    : ({ ...headers } as Record<string, string>);
}

/** fetch would send a missing value as the word for it. */
export function omitEmptyHeaders(headers: Record<string, string | undefined> | undefined): Record<string, string> {
  const given = Object.entries(copyHeaders(headers) ?? {});
  return Object.fromEntries(given.filter(([, value]) => value !== undefined && value !== null));
}

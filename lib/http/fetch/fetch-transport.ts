import {
  type BodyStream,
  copyHeaders,
  type HttpTransport,
  getHeaderNames,
  isSafeMethod,
  isStream,
  getOrigin,
  type AttemptRequest,
  omitHeaders,
} from '../http-transport.js';
import { followRedirects } from './follow-redirects.js';
import { peekJson } from '../bodies.js';

type Body = RequestInit['body'];
type Input = Parameters<typeof fetch>[0];

/** Only with these does a body change the classification: exhausted quota, Google's throttling, and Nest's own timeout. */
const STATUSES_WITH_ERROR_BODY = new Set([403, 408, 429]);

/** A call of `fetch`. It copies what the caller could change later, as fetch does, so every attempt sends the same. */
export class FetchTransport implements HttpTransport<Response> {
  readonly method: string;
  readonly origin: string | undefined;
  readonly signal: AbortSignal | undefined;
  readonly args: unknown[];
  readonly oneShotBody: BodyStream | undefined;
  private readonly url: string;
  private readonly request: Request | undefined;
  private readonly init: RequestInit;
  private headers: Record<string, string> | undefined;
  private body: Body;
  /** Holds the body of `request` until the first attempt reads it. */
  private readonly bodyHolder: Request | undefined;
  private bodyRead: Promise<ArrayBuffer> | undefined;

  constructor(
    private readonly fetch: typeof globalThis.fetch,
    input: Input,
    init: RequestInit,
  ) {
    const request = typeof input === 'object' && 'url' in input ? input : undefined;
    this.request = request;
    // Any option resets a Request's referrer, and every attempt has some.
    const keepsReferrer = request && Object.keys(init).length === 0;
    this.init = keepsReferrer ? { ...init, referrer: request.referrer, referrerPolicy: request.referrerPolicy } : init;
    this.args = [input, init];
    this.url = request?.url ?? (input as string | URL).toString();
    this.origin = getOrigin(this.url);
    this.method = (init.method ?? request?.method ?? 'GET').toUpperCase();
    this.signal = (init.signal === undefined ? request?.signal : init.signal) ?? undefined;
    this.headers = copyHeaders(init.headers ?? request?.headers);
    this.body = copyBody(init.body);
    const hasRequestBody = this.body === undefined && Boolean(request?.body);
    this.bodyHolder = hasRequestBody ? takeUnlessStream(request!) : undefined;
    if (hasRequestBody && !this.bodyHolder) this.body = request!.body;
    this.oneShotBody = isStream(this.body) ? this.body : undefined;
  }

  getRequestHeader(lowerCaseName: string): unknown {
    for (const name in this.headers) if (name.toLowerCase() === lowerCaseName) return this.headers[name];
    return undefined;
  }

  setRequestHeader(name: string, value: string): void {
    this.headers = this.mergeHeaders({ [name]: value });
  }

  send(attemptRequest: AttemptRequest): Promise<Response> {
    if (!this.bodyHolder) return this.sendBody(attemptRequest, (attemptRequest.body as Body) ?? this.body);
    this.bodyRead ??= this.bodyHolder.arrayBuffer();
    return this.bodyRead.then((body) => this.sendBody(attemptRequest, (attemptRequest.body as Body) ?? body));
  }

  isCrossOrigin(response: Response): boolean {
    return response.redirected && getOrigin(response.url) !== this.origin;
  }

  getResponseHeader(response: Response, name: string): unknown {
    return response.headers.get(name);
  }

  getBodyStream(response: Response): ReadableStream | undefined {
    return response.body ?? undefined;
  }

  inspect(response: Response): unknown {
    return STATUSES_WITH_ERROR_BODY.has(response.status) ? peekJson(response) : undefined;
  }

  fromFallback(value: unknown): Response {
    const isResponse = Object.prototype.toString.call(value) === '[object Response]';
    return isResponse ? (value as Response) : Response.json(value ?? null);
  }

  private sendBody(attemptRequest: AttemptRequest, body: Body): Promise<Response> {
    const { fetch, request, url } = this;
    // On Node 20, adding keys to a spread copy is several times slower than this.
    const init: RequestInit = Object.assign({}, this.init);
    init.headers = attemptRequest.headers ? this.mergeHeaders(attemptRequest.headers) : this.headers;
    init.body = body;
    init.signal = attemptRequest.signal;
    if (isStream(body)) init.duplex = 'half';
    const follows = (init.redirect ?? request?.redirect ?? 'follow') === 'follow';
    if (!follows || (isSafeMethod(this.method) && !attemptRequest.headers)) return fetch(request ?? url, init);
    // fetch would hold a redirect's own body against `integrity`, so it has to follow them itself, unseen.
    if (init.integrity || request?.integrity) {
      attemptRequest.redirected = true;
      return fetch(request ?? url, init);
    }
    init.redirect = 'manual';
    const headers = (init.headers ?? {}) as Record<string, string>;
    const first = { url, method: init.method ?? request?.method ?? 'GET', headers, body };
    return followRedirects(first, attemptRequest, (hop) =>
      hop === first
        ? fetch(request ?? url, init)
        : fetch(hop.url, { ...init, method: hop.method, headers: hop.headers, body: hop.body }),
    );
  }

  private mergeHeaders(added: Readonly<Record<string, string>>): Record<string, string> {
    return Object.assign(omitHeaders(this.headers ?? {}, getHeaderNames(added)), added);
  }
}

function copyBody(body: Body): Body {
  if (typeof body !== 'object' || body === null) return body ?? undefined;
  if (ArrayBuffer.isView(body)) return new Uint8Array(body.buffer, body.byteOffset, body.byteLength).slice();
  if (body instanceof ArrayBuffer) return body.slice(0);
  if (body instanceof URLSearchParams) return new URLSearchParams(body);
  if (!(body instanceof FormData)) return body;
  const form = new FormData();
  for (const [name, value] of body) form.append(name, value);
  return form;
}

/**
 * A Request shows every body as a stream. But the standard forbids `no-cors` for one that was made from a stream, which
 * tells them apart before anything is read.
 */
function takeUnlessStream(request: Request): Request | undefined {
  try {
    return new Request(request, { method: 'POST', mode: 'no-cors', signal: null });
  } catch {
    return undefined;
  }
}

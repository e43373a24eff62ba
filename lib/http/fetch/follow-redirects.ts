import { annotateFailure } from '../../classification/mark-failure.js';
import { getHeaderNames, isSafeMethod, isStream, type AttemptRequest, omitHeaders } from '../http-transport.js';
import { releaseBody } from '../bodies.js';

const MAX_REDIRECTS = 20;
const REDIRECTS = new Set([301, 302, 303, 307, 308]);
const BODY_HEADERS = ['content-encoding', 'content-language', 'content-location', 'content-type', 'content-length'];
const ORIGIN_HEADERS = ['authorization', 'proxy-authorization', 'cookie', 'host'];

export interface Hop {
  readonly url: string;
  readonly method: string;
  readonly headers: Readonly<Record<string, string>>;
  readonly body: RequestInit['body'];
}

/**
 * Follows redirects by the Fetch standard's rules. fetch itself would not say that an error came after a redirect, and
 * would carry our headers to any origin.
 */
export async function followRedirects(
  first: Hop,
  request: AttemptRequest,
  send: (hop: Hop) => Promise<Response>,
): Promise<Response> {
  for (let hop = first, count = 0; ; count++) {
    const response = await send(hop);
    const location = REDIRECTS.has(response.status) ? response.headers.get('location') : null;
    if (location === null) return count > 0 ? markRedirected(response) : response;
    releaseBody(response.body ?? undefined);
    request.redirected = true;
    if (count === MAX_REDIRECTS) throw createFetchError('redirect count exceeded');
    hop = getNextHop(hop, response.status, location, request);
  }
}

function getNextHop(
  { url, method, headers, body }: Hop,
  status: number,
  location: string,
  request: AttemptRequest,
): Hop {
  // Header values arrive as Latin-1, and servers write addresses in UTF-8.
  const address = Buffer.from(location, 'latin1').toString();
  const target = URL.canParse(address, url) ? new URL(address, url) : undefined;
  if (!target || !/^https?:$/.test(target.protocol) || target.username || target.password) {
    throw createFetchError('a redirect must name an HTTP(S) URL without credentials');
  }
  if (target.origin !== new URL(url).origin) {
    headers = omitHeaders(headers, [...ORIGIN_HEADERS, ...getHeaderNames(request.headers)]);
  }
  const verb = method.toUpperCase();
  if (status === 303 ? !isSafeMethod(verb) : status < 303 && verb === 'POST') {
    return { url: target.href, method: 'GET', headers: omitHeaders(headers, BODY_HEADERS), body: undefined };
  }
  if (isStream(body)) throw createFetchError('a stream cannot be sent again after a redirect');
  return { url: target.href, method, headers, body };
}

function createFetchError(problem: string): TypeError {
  return annotateFailure(new TypeError('fetch failed', { cause: new Error(problem) }), 'permanent');
}

function markRedirected(response: Response): Response {
  const clone = response.clone.bind(response);
  return Object.defineProperties(response, {
    redirected: { value: true, configurable: true },
    clone: { value: () => markRedirected(clone()), configurable: true },
  });
}

import { type Fields, parseFields } from '../../core/options/parse-fields.js';
import { createCallbackSchema } from '../../core/options/schemas.js';
import { type RetryPolicy, getResolver } from '../../core/policy/retry-policy.js';
import { FetchTransport } from './fetch-transport.js';
import { HttpClient } from '../http-client.js';
import { HTTP_FIELDS, type HttpRetryOptions, type RequestRetryOptions } from '../http-options.js';

export interface RetryFetchOptions extends HttpRetryOptions {
  /** Sends each attempt. Default: the global `fetch` as it is at that time. */
  fetch?: typeof fetch;
}

export interface RetryRequestInit extends RequestInit {
  /** Options for this request alone. Default: the policy's. */
  retry?: RequestRetryOptions<RequestInit['body']>;
}

export type RetryFetch = (input: string | URL | Request, init?: RetryRequestInit) => Promise<Response>;

const FIELDS: Fields<RetryFetchOptions> = { ...HTTP_FIELDS, fetch: createCallbackSchema() };

/** A drop-in `fetch` that retries under `policy`. When it gives up on a status, it returns that last response. */
export function retryFetch(policy: RetryPolicy, options: RetryFetchOptions = {}): RetryFetch {
  const source = getResolver(policy, 'retryFetch');
  const { fetch: ownFetch, ...httpOptions } = parseFields(FIELDS, options, 'retryFetch');
  const client = new HttpClient(source, httpOptions);
  // Once this function is the global fetch, or inside it, its own attempts come back to it.
  const ownAttempt = Symbol('attempt');
  const earlierFetch = globalThis.fetch;

  return (input, given) => {
    try {
      if (given && ownAttempt in given) return earlierFetch(input, given);
      if (given && inheritsOptions(given)) {
        input = new Request(input, given);
        given = { retry: given.retry, ...(given.dispatcher && { dispatcher: given.dispatcher }) };
      }
      const init: RetryRequestInit = Object.assign(ownFetch ? {} : { [ownAttempt]: true }, given);
      const { retry } = init;
      if (retry !== undefined) delete init.retry;
      return Promise.resolve(client.call(new FetchTransport(ownFetch ?? globalThis.fetch, input, init), retry));
    } catch (error) {
      return Promise.reject(error);
    }
  };
}

/** A copy would miss these, such as the getters in `fetch(url, request)`. A plain object may be of another realm. */
function inheritsOptions(init: RequestInit): boolean {
  const prototype: unknown = Object.getPrototypeOf(init);
  return prototype !== null && Object.getPrototypeOf(prototype) !== null;
}

export type { AttemptContext, HttpRetryOptions, RequestRetryOptions } from './http-options.js';
export { HttpStatusError } from './http-status-error.js';
export { retryAxios } from './axios/retry-axios.js';
export { type RetryFetch, retryFetch, type RetryFetchOptions, type RetryRequestInit } from './fetch/retry-fetch.js';

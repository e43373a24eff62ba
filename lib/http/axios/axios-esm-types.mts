// axios has one set of types for each module format, and the ESM-only HttpService uses this one even in a CommonJS project.
import type {} from 'axios';
import type { RequestRetryOptions } from '../http-options.js';

declare module 'axios' {
  interface AxiosRequestConfig {
    /** Options for this request alone, on an instance that has `retryAxios`. Default: the policy's. */
    retry?: RequestRetryOptions;
  }
}

import type { AxiosError, AxiosResponse, InternalAxiosRequestConfig as Config } from 'axios';
import { isRecord } from '../../core/options/parse-fields.js';
import type { Dispatch } from './axios-dispatch.js';
import {
  type BodyStream,
  type HttpTransport,
  getHeaderNames,
  isStream,
  getOrigin,
  type AttemptRequest,
} from '../http-transport.js';

const ABSOLUTE_URL = /^([a-z][a-z\d+.-]*:)?\/\//i;

/** A request as it reaches axios's adapter: after interceptors and transforms, which therefore run once. */
export class AxiosTransport implements HttpTransport<AxiosResponse> {
  readonly method: string;
  readonly origin: string | undefined;
  readonly signal: AbortSignal | undefined;
  readonly args: unknown[];
  readonly oneShotBody: BodyStream | undefined;
  private readonly urlOrigin: string | undefined;
  private readonly beforeRedirect: Config['beforeRedirect'];
  /** Of the latest attempt. */
  private wasCrossOrigin = false;
  private parsed: { response: AxiosResponse; text: string } | undefined;

  constructor(
    private readonly dispatch: Dispatch,
    private readonly config: Config,
  ) {
    const { url = '', baseURL, socketPath } = config;
    const usesBase = baseURL && (config.allowAbsoluteUrls === false || !ABSOLUTE_URL.test(url));
    this.urlOrigin = getOrigin(usesBase ? baseURL : url);
    this.origin = socketPath ? `unix:${socketPath}` : this.urlOrigin;
    this.method = config.method!.toUpperCase();
    this.signal = (config.signal as AbortSignal | null) ?? undefined;
    this.args = [config];
    this.beforeRedirect = config.beforeRedirect;
    this.oneShotBody = isStream(config.data) ? config.data : undefined;
    // The fetch adapter of axios 1.7 ignores `maxRedirects`, and `send` relies on it.
    if (config.maxRedirects === 0 && usesFetch(config))
      config.fetchOptions = { ...config.fetchOptions, redirect: 'manual' };
  }

  getRequestHeader(name: string): unknown {
    return this.config.headers.get(name);
  }

  setRequestHeader(name: string, value: string): void {
    this.config.headers.set(name, value, true);
  }

  async send(request: AttemptRequest): Promise<AxiosResponse> {
    const { config } = this;
    // axios's fetch adapter follows redirects unseen, so there may have been one.
    request.redirected = this.wasCrossOrigin = usesFetch(config) && config.maxRedirects !== 0;
    try {
      const response = await this.dispatch(this.createAttemptConfig(request));
      response.config = config;
      return response;
    } catch (error) {
      // An interceptor may send `error.config` again, so it must not hold this attempt's signal or lack the transforms.
      const response = this.getErrorResponse(error);
      for (const holder of [error, response]) if (isRecord(holder) && holder.config) holder.config = config;
      // Hooks are promised a `status`, which the errors of axios 1.7 lack.
      if (response) (error as AxiosError).status ??= response.status;
      throw error;
    } finally {
      config.beforeRedirect = this.beforeRedirect;
    }
  }

  getErrorResponse(error: unknown): AxiosResponse | undefined {
    return (error as AxiosError | undefined)?.response;
  }

  isCrossOrigin(): boolean {
    return this.wasCrossOrigin;
  }

  getResponseHeader({ headers }: AxiosResponse, name: string): unknown {
    return Object.entries(headers ?? {}).find(([key]) => key.toLowerCase() === name)?.[1];
  }

  getBodyStream({ data }: AxiosResponse<unknown>): BodyStream | undefined {
    return isStream(data) ? data : undefined;
  }

  /** Predicates expect `data` as the caller sees it, but `transformResponse` comes later. Until then, JSON is parsed. */
  inspect(response: AxiosResponse<unknown>): undefined {
    const { data: text } = response;
    if (typeof text !== 'string' || (this.config.responseType ?? 'json') !== 'json') return;
    try {
      response.data = JSON.parse(text);
      this.parsed = { response, text };
    } catch {
      // axios leaves it as text too.
    }
  }

  /** Gives `transformResponse` the text that the server sent. */
  restore(outcome: unknown): void {
    const { parsed } = this;
    if (parsed && (outcome === parsed.response || this.getErrorResponse(outcome) === parsed.response)) {
      parsed.response.data = parsed.text;
    }
  }

  fromFallback(value: unknown): AxiosResponse {
    if (value !== undefined && value === this.parsed?.response) return this.parsed.response;
    const isResponse = isRecord(value) && typeof value.status === 'number' && 'data' in value;
    const given = isResponse ? value : { data: value };
    return { status: 200, statusText: '', headers: {}, config: this.config, data: undefined, ...given };
  }

  onCancel(cancel: () => void): (() => void) | undefined {
    const token = this.config.cancelToken;
    token?.subscribe(cancel);
    return token && (() => token.unsubscribe(cancel));
  }

  private createAttemptConfig(request: AttemptRequest): Config {
    const { signal, headers, body } = request;
    // Reuse `this.config` when `signal`, `headers` and `body` are all undefined, to avoid one copy per request.
    const config = signal || headers || body !== undefined ? { ...this.config, signal } : this.config;
    // The adapter writes a body's length and boundary into the headers.
    if (headers || body !== undefined) config.headers = config.headers.concat(headers);
    if (body !== undefined) config.data = body;
    config.beforeRedirect = (options, ...details) => {
      this.recordRedirect(request, options.href as string, options.headers as Record<string, unknown>);
      this.beforeRedirect?.(options, ...details);
    };
    return config;
  }

  private recordRedirect(request: AttemptRequest, url: string, headers: Record<string, unknown>): void {
    request.redirected = true;
    this.wasCrossOrigin ||= getOrigin(url) !== this.urlOrigin;
    const secret = this.wasCrossOrigin ? getHeaderNames(request.headers) : [];
    for (const name of Object.keys(headers)) if (secret.includes(name.toLowerCase())) delete headers[name];
  }
}

/** Of a list of adapters axios takes the first that works here, which `xhr` does not. */
function usesFetch({ adapter }: Config): boolean {
  const chosen = Array.isArray(adapter) ? adapter.find((name) => name !== 'xhr') : adapter;
  return typeof chosen === 'string' && chosen.toLowerCase() === 'fetch';
}

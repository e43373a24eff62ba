import { randomUUID } from 'node:crypto';
import { IDEMPOTENT_METHODS } from '../core/context/observed-request.js';
import { RetryConfigError } from '../core/errors.js';
import { isRecord, parseField } from '../core/options/parse-fields.js';
import { parseOptions } from '../core/options/parse-options.js';
import { createCallbackSchema } from '../core/options/schemas.js';
import type { PolicyResolver } from '../core/policy/policy-resolver.js';
import type { ResolvedPolicy } from '../core/policy/resolved-policy.js';
import type { HttpResponse, HttpTransport } from './http-transport.js';
import { HttpDriver } from './http-driver.js';
import type { HttpRetryOptions, RequestRetryOptions } from './http-options.js';

const ERROR_PREFIX = 'The retry option of a request';

/** A policy with its HTTP options. It selects the resolved policy for each request. */
export class HttpClient {
  private idempotent: { base: ResolvedPolicy; policy: ResolvedPolicy } | undefined;

  constructor(
    readonly resolver: PolicyResolver,
    private readonly options: HttpRetryOptions,
  ) {}

  /** `retry` is the request's own option, not yet checked. */
  call<R extends HttpResponse>(transport: HttpTransport<R>, retry: unknown): Promise<R> {
    if (retry === false)
      throw new RetryConfigError(`${ERROR_PREFIX} is false. For no retries, use { maxAttempts: 1 }.`);
    const { body, ...overrides } = isRecord(retry) ? retry : {};
    const parsed =
      retry === undefined ? undefined : parseOptions(isRecord(retry) ? overrides : retry, 'override', ERROR_PREFIX);
    const createBody =
      body === undefined
        ? body
        : parseField(createCallbackSchema<RequestRetryOptions['body']>(), body, ERROR_PREFIX, 'body');
    const canRepeat = this.makeRepeatable(transport);
    const start = (base: ResolvedPolicy): Promise<R> => {
      const policy = canRepeat ? this.getIdempotentPolicy(base) : base;
      return new HttpDriver(
        parsed ? policy.withOptions(parsed) : policy,
        transport,
        this.options,
        createBody,
        parsed?.idempotent ?? base.options.idempotent,
      ).run();
    };
    const policy = this.resolver.current;
    return policy ? start(policy) : this.resolver.resolve().then(start);
  }

  /** Whether the server can safely receive this request twice. Adds a key if `idempotencyKey` is set. */
  private makeRepeatable(transport: HttpTransport<HttpResponse>): boolean {
    // The engine reads the method from the error, but neither fetch's errors nor a timeout show one.
    if (IDEMPOTENT_METHODS.has(transport.method)) return true;
    const key = transport.getRequestHeader('idempotency-key');
    // fetch sends a missing value as the text 'undefined' or 'null', which is the same for every call.
    if (key && !/^\s*(undefined|null)?\s*$/.test(key as string)) return true;
    if (this.options.idempotencyKey) transport.setRequestHeader('Idempotency-Key', randomUUID());
    return this.options.idempotencyKey ?? false;
  }

  private getIdempotentPolicy(base: ResolvedPolicy): ResolvedPolicy {
    if (this.idempotent?.base !== base) this.idempotent = { base, policy: base.withOptions({ idempotent: true }) };
    return this.idempotent.policy;
  }
}

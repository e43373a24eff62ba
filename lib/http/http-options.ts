import type { Attempt } from '../core/execution/attempt.js';
import { RetryConfigError } from '../core/errors.js';
import { type Fields, parseFields } from '../core/options/parse-fields.js';
import type { CallSiteOptions } from '../core/options/retry-options.js';
import { createCallbackSchema, booleanSchema, nameSchema } from '../core/options/schemas.js';

export interface AttemptContext {
  readonly attempt: Attempt;
  /** In upper case. */
  readonly method: string;
  /** Such as `https://api.example.com`. */
  readonly origin: string | undefined;
  /** How the attempt before this one failed. For a failing status it has `status` and `response`. */
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- the hook names the type of its own errors
  readonly error: any;
}

/** One that is `undefined` is left out. */
type AttemptHeaders = Record<string, string | undefined>;

export interface HttpRetryOptions {
  /** Sends `Retry-Context` tags under this name, each text of up to 200 characters. Default: no tags. */
  client?: { name: string; version?: string };
  /** Gives each POST or PATCH that has no `Idempotency-Key` one for all its attempts. Default false. */
  idempotencyKey?: boolean;
  /** Honours an origin's `Retry-Control` header, for at most 15 minutes. Default false. */
  obeyRetryControl?: boolean;
  /** Gives headers for each attempt, such as credentials. They follow no redirect to another origin. Default none. */
  attemptHeaders?: (context: AttemptContext) => AttemptHeaders | PromiseLike<AttemptHeaders>;
}

/** The `retry` option of one request: any option of a call site, and a body factory. */
export interface RequestRetryOptions<Body = unknown> extends CallSiteOptions {
  /** Makes the body anew for each attempt, so that a stream can be sent again. Default: the request's own body. */
  body?: () => Body | PromiseLike<Body>;
}

function parseClient(input: unknown, errorPrefix: string, key: string): NonNullable<HttpRetryOptions['client']> {
  const fields = { name: nameSchema, version: nameSchema };
  const { name, version } = parseFields<{ name: string; version: string }>(fields, input, errorPrefix, `${key}.`);
  if (!name)
    throw new RetryConfigError(`${errorPrefix}: ${key}.name is missing. Use { name: 'shop', version: '1.4.2' }.`);
  return { name, version };
}

export const HTTP_FIELDS: Fields<HttpRetryOptions> = {
  client: parseClient,
  idempotencyKey: booleanSchema,
  obeyRetryControl: booleanSchema,
  attemptHeaders: createCallbackSchema(),
};

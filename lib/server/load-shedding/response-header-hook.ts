import type { OutgoingHttpHeaders, ServerResponse } from 'node:http';
import { isRecord } from '../../core/options/parse-fields.js';
import { getExhaustionCount } from '../../core/retry/exhaustion-log.js';
import { hasExhaustedRetries, isRetryableStatus, SHOULD_RETRY_HEADER } from './should-retry.js';
import { jitterRetryAfter } from './retry-after.js';

const HEADER_HOOK = Symbol.for('nestjs-safe-retry/admission');
const RETRY_AFTER = 'retry-after';

type AdmittedResponse = ServerResponse & { [HEADER_HOOK]?: ResponseHeaderHook };
type WriteHead = (this: ServerResponse, status: number, ...rest: unknown[]) => ServerResponse;

export function getHeaderHook(response: AdmittedResponse): ResponseHeaderHook | undefined {
  return response[HEADER_HOOK];
}

/** Adds jitter to `Retry-After`, and adds `x-should-retry`, when the headers of an admitted request are written. */
export class ResponseHeaderHook {
  private readonly exhaustionCount = getExhaustionCount();
  private forbidsRetry = false;

  private constructor(private readonly writeHead: WriteHead) {}

  static attach(response: AdmittedResponse): void {
    // eslint-disable-next-line @typescript-eslint/unbound-method -- It is called with the response as `this`.
    response[HEADER_HOOK] = new ResponseHeaderHook(response.writeHead as WriteHead);
    // eslint-disable-next-line @typescript-eslint/unbound-method -- It is called with the response as `this`.
    response.writeHead = ResponseHeaderHook.writeAmendedHead;
  }

  /** Evaluates `error` immediately, because an exception filter may send the response much later. */
  recordException(error: unknown): void {
    this.forbidsRetry = hasExhaustedRetries(error, this.exhaustionCount);
  }

  private static writeAmendedHead(this: AdmittedResponse, status: number, ...rest: unknown[]): ServerResponse {
    const hook = this[HEADER_HOOK]!;
    // Fastify passes its headers as the last argument. Express has already set them with `setHeader`.
    const lastArgument = rest.at(-1);
    const name = isRecord(lastArgument) ? Object.keys(lastArgument).find(isRetryAfter) : undefined;
    // `headersSent` is read last, because each Express response has its own hidden class, so property access is slow.
    if (name) {
      const headers = lastArgument as OutgoingHttpHeaders;
      rest[rest.length - 1] = { ...headers, [name]: jitterRetryAfter(headers[name]) };
    } else if (this.hasHeader(RETRY_AFTER) && !this.headersSent) {
      this.setHeader('Retry-After', jitterRetryAfter(this.getHeader(RETRY_AFTER)!));
    }
    if (hook.forbidsRetry && isRetryableStatus(status) && !this.hasHeader(SHOULD_RETRY_HEADER) && !this.headersSent) {
      this.setHeader(SHOULD_RETRY_HEADER, 'false');
    }
    return hook.writeHead.call(this, status, ...rest);
  }
}

function isRetryAfter(name: string): boolean {
  return name.length === RETRY_AFTER.length && name.toLowerCase() === RETRY_AFTER;
}

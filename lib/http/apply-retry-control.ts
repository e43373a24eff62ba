import { isDeepStrictEqual } from 'node:util';
import { RetryConfigError } from '../core/errors.js';
import type { ResolvedPolicy } from '../core/policy/resolved-policy.js';
import { parseRetryControl } from '../headers/retry-control.js';
import type { HttpResponse, HttpTransport } from './http-transport.js';

/** Puts a response's `Retry-Control` header in force, if it has one. */
export function applyRetryControlHeader<R extends HttpResponse>(
  policy: ResolvedPolicy,
  transport: HttpTransport<R>,
  response: R,
): void {
  const header = transport.getResponseHeader(response, 'retry-control');
  if (typeof header !== 'string') return;
  const origin = transport.isCrossOrigin(response) ? undefined : transport.origin;
  const event = { type: 'directive', source: 'header', policy: policy.options.name } as const;
  try {
    if (!origin) throw new RetryConfigError('Retry-Control header: it is not known to come from the origin called.');
    const directive = parseRetryControl(header);
    const registry = policy.state.getOriginDirectives();
    // A server may repeat the header on every response, which renews it and is no news.
    const hasChanged = !isDeepStrictEqual(registry.get(origin)?.directive, directive);
    registry.setDirective(origin, directive);
    if (hasChanged) policy.runtime.emit({ ...event, action: 'applied' });
  } catch (error) {
    policy.runtime.emit({ ...event, action: 'ignored', problem: (error as RetryConfigError).message });
  }
}

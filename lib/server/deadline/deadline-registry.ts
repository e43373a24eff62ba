import type { IncomingMessage } from 'node:http';
import type { ExecutionContext } from '@nestjs/common';
import { getDeadlineRoute } from './deadline-route.js';
import type { RequestDeadline } from './request-deadline.js';

/** Express extends Node's request, and Fastify wraps it. */
type WrappedRequest = IncomingMessage & { readonly raw?: IncomingMessage };

/** Keyed by request, because middleware that uses callbacks can lose the async context or continue in another's. */
const deadlines = new WeakMap<IncomingMessage, RequestDeadline>();

export function registerRequestDeadline(request: IncomingMessage, deadline: RequestDeadline): void {
  deadlines.set(request, deadline);
}

/** Applies the route's timeout to the deadline of the HTTP request behind `context`, and returns that deadline. */
export function resolveRequestDeadline(context: ExecutionContext): RequestDeadline | undefined {
  const request = getHttpRequest(context);
  const deadline = request && deadlines.get(request.raw ?? request);
  deadline?.setRouteTimeout(getDeadlineRoute(context).timeoutMs);
  return deadline;
}

function getHttpRequest(context: ExecutionContext): WrappedRequest | undefined {
  const type = context.getType<string>();
  if (type === 'http') return context.getArgByIndex(0);
  if (type !== 'graphql') return undefined;
  const [, , graphqlContext, info] =
    context.getArgs<[unknown, unknown, { req?: WrappedRequest }?, { path?: { prev?: object } }?]>();
  // A nested field runs under the timeout of its root field.
  return info?.path?.prev ? undefined : graphqlContext?.req;
}

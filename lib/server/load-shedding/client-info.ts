import { createParamDecorator, type ExecutionContext } from '@nestjs/common';
import type { Priority } from '../../core/options/retry-options.js';
import { parseRetryContext } from '../../headers/retry-context.js';
import type { PlatformRequest } from '../platform.js';
import { getSheddingRoute, type SheddingRoute } from './shedding-route.js';

/** The tags of a request's `Retry-Context` header. Any client can forge them, so check `trusted`. */
export interface ClientInfo {
  readonly client?: string;
  readonly version?: string;
  readonly feature?: string;
  /** The effective priority, from the route and the tags. */
  readonly priority: Priority;
  /** The attempt number, from 1. It is 1 for an untagged request. */
  readonly attempt: number;
  /** The client's consecutive failures against this server. It is 0 for an untagged request. */
  readonly failures: number;
  /** How long the client waits for the response, in ms from when it sent the request. */
  readonly timeout?: number;
  /** Whether the request has tags and `trust` accepted it. */
  readonly trusted: boolean;
}

/** Passes the guard's result to `@ClientInfo()`, which has no access to the `trust` option. */
const clientInfoByRequest = new WeakMap<PlatformRequest, ClientInfo>();

export function getClientInfo(
  request: PlatformRequest,
  route: SheddingRoute,
  isTrusted?: (request: PlatformRequest) => boolean,
): ClientInfo {
  const tags = parseRetryContext(request.headers['retry-context']);
  if (!tags) return createUntaggedClientInfo(route);
  const trusted = isTrusted?.(request) ?? false;
  // `normal` is the default of every policy, so it does not override the route's priority.
  const usesTagPriority = tags.priority === 'background' || (tags.priority === 'critical' && trusted);
  const { client, version, feature, attempt = 1, failures = 0, timeout } = tags;
  const priority = usesTagPriority ? tags.priority! : route.priority;
  const clientInfo = { client, version, feature, priority, attempt, failures, timeout, trusted };
  clientInfoByRequest.set(request, clientInfo);
  return clientInfo;
}

function createUntaggedClientInfo({ priority }: SheddingRoute): ClientInfo {
  return { priority, attempt: 1, failures: 0, trusted: false };
}

const clientInfoParameter = createParamDecorator((_: unknown, context: ExecutionContext): ClientInfo => {
  if (context.getType() !== 'http') return createUntaggedClientInfo(getSheddingRoute(context));
  const request = context.getArgByIndex<PlatformRequest>(0);
  return clientInfoByRequest.get(request) ?? getClientInfo(request, getSheddingRoute(context));
});

/** Injects the request's `ClientInfo` into a handler parameter. */
export function ClientInfo(): ParameterDecorator {
  return clientInfoParameter();
}

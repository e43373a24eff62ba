import { AsyncResource } from 'node:async_hooks';
import type { ClientHttp2Stream } from 'node:http2';
import timers from 'node:timers';
import { type AttemptScope, getStartingAttemptScope } from './attempt-scope.js';

// Some clients start a request in the async context of the connection, which belongs to whoever opened it.

/** Read now, before a test can fake it. */
const { setImmediate } = timers;

const scopeByUndiciRequest = new WeakMap<object, AttemptScope>();
const scopeByRedirectHandler = new WeakMap<object, AttemptScope | undefined>();
const undiciSessions = new WeakMap<object, boolean>();
/** The gRPC sessions that have connected in this iteration of the event loop. */
const scopeByNewGrpcSession = new WeakMap<object, AttemptScope | undefined>();

function findSymbol(source: object, description: string): symbol | undefined {
  return Object.getOwnPropertySymbols(source).find((symbol) => symbol.description === description);
}

/** Each copy of undici has its own symbol, and most processes use one copy. */
let handlerKey: symbol | undefined;

function getUndiciHandler(request: object): object {
  if (!handlerKey || !(handlerKey in request)) handlerKey = findSymbol(request, 'handler');
  return (handlerKey && (request as Record<symbol, object | undefined>)[handlerKey]) ?? request;
}

/** Before version 8, a saturated pool loses the context. The handler of `undici.request` has kept it. */
function getHandlerScope(handler: object): AttemptScope | undefined {
  return handler instanceof AsyncResource
    ? handler.runInAsyncScope(getStartingAttemptScope)
    : getStartingAttemptScope();
}

/** Returns the attempt of a new undici request. undici's redirect interceptor uses one handler for all hops. */
export function getUndiciScope(request: object): AttemptScope | undefined {
  const handler = getUndiciHandler(request);
  const scope = scopeByRedirectHandler.has(handler) ? scopeByRedirectHandler.get(handler) : getHandlerScope(handler);
  scopeByRedirectHandler.delete(handler);
  if (scope) scopeByUndiciRequest.set(request, scope);
  return scope;
}

export function recordUndiciRedirect(request: object): void {
  scopeByRedirectHandler.set(getUndiciHandler(request), scopeByUndiciRequest.get(request));
}

/** undici reports its HTTP/2 requests itself, in the right context. */
export function isUndiciStream({ session }: ClientHttp2Stream): boolean {
  if (!session) return false;
  return undiciSessions.getOrInsertComputed(session, () => findSymbol(session, 'open streams') !== undefined);
}

/**
 * Whether `stream` may be a grpc-js call that waited for a connection which another call opened. grpc-js starts all
 * waiting calls at once, in the context of the first, and nothing shows which attempt the others belong to.
 */
export function isQueuedGrpcCall(
  { id, session }: ClientHttp2Stream,
  userAgent: string | undefined,
  scope: AttemptScope | undefined,
): boolean {
  if (!session || !userAgent?.includes('grpc-node-js/')) return false;
  if (id !== 1) return scopeByNewGrpcSession.has(session) && scopeByNewGrpcSession.get(session) === scope;
  scopeByNewGrpcSession.set(session, scope);
  setImmediate(() => scopeByNewGrpcSession.delete(session));
  return false;
}

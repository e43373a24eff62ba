import type { ExecutionContext } from '@nestjs/common';
import { SSE_METADATA } from '@nestjs/common/constants.js';

/** Memoizes `readRoute` by controller and handler, since controllers that inherit a handler can differ in metadata. */
export function createRouteCache<Route>(
  readRoute: (context: ExecutionContext) => Route,
): (context: ExecutionContext) => Route {
  const routes = new WeakMap<object, WeakMap<object, Route>>();
  return (context) => {
    const controller = context.getClass();
    const handler = context.getHandler();
    let route = routes.get(controller)?.get(handler);
    if (!route) routes.getOrInsert(controller, new WeakMap()).set(handler, (route = readRoute(context)));
    return route;
  };
}

/** Returns the handler's metadata for `key`, or else its controller's. */
export function getRouteMetadata<T>(context: ExecutionContext, key: string): T | undefined {
  return (Reflect.getMetadata(key, context.getHandler()) ?? Reflect.getMetadata(key, context.getClass())) as
    T | undefined;
}

/** Whether the handler has `@Sse()`. Its response can stay open for hours at almost no cost. */
export function isEventStream(context: ExecutionContext): boolean {
  return Reflect.hasMetadata(SSE_METADATA, context.getHandler());
}

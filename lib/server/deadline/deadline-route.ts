import type { ExecutionContext } from '@nestjs/common';
import { ROUTE_ARGS_METADATA } from '@nestjs/common/constants.js';
import { RouteParamtypes } from '@nestjs/common/enums/route-paramtypes.enum.js';
import { MetadataScanner } from '@nestjs/core';
import { createRouteCache, getRouteMetadata, isEventStream } from '../routes.js';
import { TIMEOUT_METADATA } from './request-timeout.decorator.js';

export interface DeadlineRoute {
  /** `undefined` if the module's `timeout` applies. */
  readonly timeoutMs: number | undefined;
  /** Whether the handler writes to the response. A late write would throw if a 504 had been sent in its place. */
  readonly writesResponse: boolean;
}

export const getDeadlineRoute = createRouteCache((context): DeadlineRoute => {
  if (isEventStream(context)) return { timeoutMs: Infinity, writesResponse: true };
  return { timeoutMs: getRouteMetadata(context, TIMEOUT_METADATA), writesResponse: injectsResponse(context) };
});

/** Whether the handler has a `@Res()` or `@Next()` parameter. Nest keys the parameters by `type:index`. */
function injectsResponse(context: ExecutionContext): boolean {
  const parameters = Reflect.getMetadata(ROUTE_ARGS_METADATA, context.getClass(), getMethodName(context)) as
    object | undefined;
  return Object.keys(parameters ?? {}).some(
    (key) => key.startsWith(`${RouteParamtypes.RESPONSE}:`) || key.startsWith(`${RouteParamtypes.NEXT}:`),
  );
}

/** A decorator that wraps the handler may have changed its `name`. */
function getMethodName(context: ExecutionContext): string {
  const handler = context.getHandler();
  const prototype = context.getClass().prototype as Record<string, unknown>;
  return new MetadataScanner().getAllMethodNames(prototype).find((name) => prototype[name] === handler) ?? handler.name;
}

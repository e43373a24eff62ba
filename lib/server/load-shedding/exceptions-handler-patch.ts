import type { ArgumentsHost } from '@nestjs/common';
import { ExceptionsHandler } from '@nestjs/core/exceptions/exceptions-handler.js';
import { getHeaderHook } from './response-header-hook.js';
import { type PlatformResponse, getRawResponse } from '../platform.js';

const IS_PATCHED = Symbol.for('nestjs-safe-retry/exceptions-watched');

/**
 * Reports the exception of each admitted request to its `ResponseHeaderHook` before the exception filters run. Nest has
 * no public hook for that: a filter would replace the application's own, and a global interceptor slows every
 * successful request and misses the exceptions of guards.
 */
export function patchExceptionsHandler(): void {
  const { prototype } = ExceptionsHandler;
  if (IS_PATCHED in prototype) return;
  Object.defineProperty(prototype, IS_PATCHED, { value: true });
  // eslint-disable-next-line @typescript-eslint/unbound-method -- It is called with the handler as `this`.
  const { next } = ExceptionsHandler.prototype;
  ExceptionsHandler.prototype.next = function (exception: Error, host: ArgumentsHost): void {
    const response = host.getArgByIndex<PlatformResponse | undefined>(1);
    if (response) getHeaderHook(getRawResponse(response))?.recordException(exception);
    return next.call(this, exception, host);
  };
}

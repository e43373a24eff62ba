import type { IncomingMessage, ServerResponse } from 'node:http';
import { HttpException } from '@nestjs/common';
import { Scope } from '../../core/context/scope.js';
import { RetryTimeoutError } from '../../core/errors.js';
import type { Clock, Timer } from '../../core/runtime/clock.js';
import { parseRetryContext } from '../../headers/retry-context.js';
import { onResponseEnd } from '../response-end.js';
import { type DeadlineConfig, MODULE_NAME } from './request-deadline.options.js';

/** The status that nginx logs for a disconnect. Nest does not log an `HttpException`, and no client receives it. */
const CLIENT_CLOSED_REQUEST = 499;

/** One running handler. A GraphQL request has one for each root field. */
export interface RunningHandler {
  handleTimeout(error: Error): void;
}

/**
 * Owns the `Scope` of one HTTP request, its timer and its disconnect listener.
 *
 * The scope closes as soon as the response is sent, so that calls which the handler did not await keep their retries.
 * After a timeout or a disconnect it stays open until the handlers end, so that they start no further attempts. It must
 * close then, because pooled connections and timers that were created during the request keep its async context.
 */
export class RequestDeadline {
  scope = new Scope(undefined);
  cancelReason: Error | undefined;
  private readonly startedAt: number;
  private readonly clientTimeoutMs: number;
  private routeTimeoutMs: number | undefined;
  private timer: Timer | undefined;
  /** `undefined` until the first handler starts. */
  private handlers: Set<RunningHandler> | undefined;
  private hasResponseEnded = false;
  private isClosed = false;

  constructor(
    request: IncomingMessage,
    private readonly response: ServerResponse,
    private readonly config: DeadlineConfig,
    private readonly clock: Clock,
  ) {
    this.startedAt = clock.now();
    this.clientTimeoutMs = parseRetryContext(request.headers['retry-context'])?.timeout ?? Infinity;
    this.setDeadline(this.getDeadline(config.timeout));
    const cancelsOnDisconnect = config.cancelOnDisconnect ?? (request.method === 'GET' || request.method === 'HEAD');
    const handleEnd = (): void => this.handleResponseEnd(cancelsOnDisconnect);
    onResponseEnd(response, request.socket, handleEnd);
    // The HTTP/2 response to a HEAD request emits no event when its stream is reset. `socket` is that stream.
    if (request.httpVersionMajor === 2 && request.method === 'HEAD') request.socket.once('close', handleEnd);
  }

  get remainingMs(): number {
    return this.scope.deadline - this.clock.now();
  }

  /** Replaces the module's `timeout` with that of the route. If a request runs several handlers, the longest applies. */
  setRouteTimeout(timeoutMs = this.config.timeout): void {
    if (this.isClosed || timeoutMs <= (this.routeTimeoutMs ?? 0)) return;
    const isFirstRoute = this.routeTimeoutMs === undefined;
    this.routeTimeoutMs = timeoutMs;
    const deadline = this.getDeadline(timeoutMs);
    if (this.cancelReason) {
      if (!isFirstRoute || this.hasResponseEnded || deadline <= this.clock.now()) return;
      // The module's timeout expired before the route was known, for example during an upload.
      this.scope.close();
      this.scope = new Scope(undefined);
      this.cancelReason = undefined;
    } else if (deadline === this.scope.deadline) return;
    this.setDeadline(deadline);
  }

  /** Throws `cancelReason`, and does not add `handler`, if the request has timed out or was cancelled. */
  addHandler(handler: RunningHandler): void {
    // A busy event loop delays the timer.
    if (this.timer && this.remainingMs <= 0) this.expire();
    if (this.cancelReason) throw this.cancelReason;
    (this.handlers ??= new Set()).add(handler);
  }

  removeHandler(handler: RunningHandler): void {
    this.handlers?.delete(handler);
    this.closeIfEnded();
  }

  private getDeadline(serverTimeoutMs: number): number {
    return this.startedAt + Math.min(serverTimeoutMs, this.clientTimeoutMs);
  }

  private setDeadline(deadline: number): void {
    this.clearTimer();
    this.scope.deadline = deadline;
    if (deadline === Infinity) return;
    this.timer = this.clock.setTimer(Math.max(0, Math.ceil(this.remainingMs)), (self) => self.expire(), this);
    // The request's socket keeps the process alive. After a disconnect, the timer must not.
    this.timer.unref?.();
  }

  private clearTimer(): void {
    if (this.timer) this.clock.clearTimer(this.timer);
    this.timer = undefined;
  }

  private expire(): void {
    // The timeout limits the time until the response starts, so a download or a stream continues.
    if (this.response.headersSent) return this.setDeadline(Infinity);
    const cause = this.scope.lastFailure;
    const error = new RetryTimeoutError(MODULE_NAME, 'requestTimeout', cause === undefined ? undefined : { cause });
    this.cancel(error);
    for (const handler of this.handlers ?? []) handler.handleTimeout(error);
    this.closeIfEnded();
  }

  private cancel(reason: Error): void {
    if (this.cancelReason) return;
    this.clearTimer();
    this.cancelReason = reason;
    this.scope.cancel(reason);
  }

  private handleResponseEnd(cancelsOnDisconnect: boolean): void {
    this.hasResponseEnded = true;
    if (cancelsOnDisconnect && !this.response.writableEnded) {
      this.cancel(new HttpException('The client disconnected before the response was sent', CLIENT_CLOSED_REQUEST));
    }
    this.closeIfEnded();
  }

  private closeIfEnded(): void {
    if (!this.hasResponseEnded || this.isClosed) return;
    // After a disconnect that does not cancel, the deadline still applies to a handler that has yet to start.
    const hasEnded = this.cancelReason
      ? !this.handlers?.size
      : this.response.writableEnded || this.handlers?.size === 0;
    if (!hasEnded) return;
    this.isClosed = true;
    this.clearTimer();
    this.scope.close();
  }
}

import type { ServerResponse } from 'node:http';
import { type CanActivate, type ExecutionContext, ServiceUnavailableException } from '@nestjs/common';
import type { ShedEvent } from '../../core/events.js';
import type { Runtime } from '../../core/runtime/runtime.js';
import { requireSynchronousResult } from '../../core/callbacks.js';
import { formatRetryControl } from '../../headers/retry-control.js';
import { ResponseHeaderHook, getHeaderHook } from './response-header-hook.js';
import { type ClientInfo, getClientInfo } from './client-info.js';
import { EventLoopQueue, type QueueResult } from './event-loop-queue.js';
import { InFlightCounter } from './in-flight-counter.js';
import { MODULE_NAME, parseDecision, type SheddingConfig } from './load-shedding.options.js';
import { AdmissionRateLimiter } from './admission-rate-limiter.js';
import { resolveRequestDeadline } from '../deadline/deadline-registry.js';
import { type PlatformRequest, getRawResponse } from '../platform.js';
import { getJitteredSeconds } from './retry-after.js';
import { type SheddingRoute, getSheddingRoute } from './shedding-route.js';

const PROMISE_RESULT_MESSAGE = `${MODULE_NAME}: trust and decide must return synchronously, but one returned a promise.`;

/** The fraction of `maxConcurrent` and of `maxEventLoopDelay` at which each kind of request is shed. */
const LIMIT_RATIOS = { background: 0.7, retry: 0.85, normal: 1, critical: Infinity };
const NO_WAIT: QueueResult = { waitMs: 0 };

/** Shedding is a guard because that is the first stage of Nest's pipeline that knows the route. */
export class LoadSheddingGuard implements CanActivate {
  private readonly inFlight = new InFlightCounter();
  private readonly queue = new EventLoopQueue(new AdmissionRateLimiter(this.inFlight));

  constructor(
    private readonly config: SheddingConfig,
    private readonly runtime: Runtime,
  ) {}

  canActivate(context: ExecutionContext): true | Promise<true> {
    if (context.getType() !== 'http') return true;
    const request = context.getArgByIndex<PlatformRequest>(0);
    const response = getRawResponse(context.getArgByIndex(1));
    // A previous handler called `next()`. A 503 would wrongly tell the client that no handler ran.
    if (getHeaderHook(response)) return true;

    const route = getSheddingRoute(context);
    const client = getClientInfo(request, route, this.isTrusted);
    const timeoutMs = this.config.maxEventLoopDelay * getLimitRatio(client);
    if (timeoutMs === Infinity || this.queue.tryBypass()) {
      return this.admitOrShed(request, response, route, client, NO_WAIT);
    }
    const remainingMs = Math.min(client.timeout ?? Infinity, resolveRequestDeadline(context)?.remainingMs ?? Infinity);
    return this.queue
      .enqueue(timeoutMs, remainingMs)
      .then((queueResult) => this.admitOrShed(request, response, route, client, queueResult));
  }

  private admitOrShed(
    request: PlatformRequest,
    response: ServerResponse,
    route: SheddingRoute,
    client: ClientInfo,
    queueResult: QueueResult,
  ): true {
    if (!route.neverShed) {
      const overload = this.getOverloadCause(client, queueResult);
      const decision = this.getDecision(client, queueResult, overload !== undefined);
      if (decision?.retryControl) response.setHeader('Retry-Control', decision.retryControl);
      const cause = decision?.action === 'admit' ? undefined : decision?.action === 'shed' ? 'decide' : overload;
      if (cause) {
        response.setHeader('Retry-After', String(getJitteredSeconds(decision?.retryAfter ?? this.config.retryAfter)));
        this.runtime.emit({ type: 'shed', priority: client.priority, cause });
        throw createShedException();
      }
    }
    ResponseHeaderHook.attach(response);
    if (!route.isEventStream) this.inFlight.trackResponse(response, request.socket);
    return true;
  }

  private getOverloadCause(client: ClientInfo, queueResult: QueueResult): ShedEvent['cause'] | undefined {
    if (this.inFlight.count >= Math.max(1, Math.floor(this.config.maxConcurrent * getLimitRatio(client))))
      return 'in-flight';
    return queueResult.shedCause;
  }

  /** Requires exactly `true`, because a header value that any client can send is also truthy. */
  private readonly isTrusted = (request: PlatformRequest): boolean => {
    const { trust } = this.config;
    return trust !== undefined && this.invokeHookSafely('trust', () => assertNotPromise(trust(request))) === true;
  };

  private getDecision(
    client: ClientInfo,
    queueResult: QueueResult,
    wouldShed: boolean,
  ): { action?: 'admit' | 'shed'; retryAfter?: number; retryControl?: string } | undefined {
    const { decide: getDecision } = this.config;
    if (!getDecision) return undefined;
    return this.invokeHookSafely('decide', () => {
      const load = { inFlight: this.inFlight.count, eventLoopDelay: queueResult.waitMs, wouldShed };
      const decision = parseDecision(assertNotPromise(getDecision(client, load)));
      return decision?.directive ? { ...decision, retryControl: formatRetryControl(decision.directive) } : decision;
    });
  }

  private invokeHookSafely<T>(source: string, run: () => T): T | undefined {
    try {
      return run();
    } catch (error) {
      this.runtime.emit({ type: 'fault', policy: MODULE_NAME, source, error });
      return undefined;
    }
  }
}

function getLimitRatio({ priority, attempt }: ClientInfo): number {
  return LIMIT_RATIOS[priority === 'normal' && attempt > 1 ? 'retry' : priority];
}

function assertNotPromise(result: unknown): unknown {
  return requireSynchronousResult(result, PROMISE_RESULT_MESSAGE);
}

/** Omits the stack trace, which would cost more than the rest of shedding. */
function createShedException(): ServiceUnavailableException {
  const { stackTraceLimit } = Error;
  Reflect.set(Error, 'stackTraceLimit', 0);
  const exception = new ServiceUnavailableException('The server cannot take this request now. Try again later.');
  Reflect.set(Error, 'stackTraceLimit', stackTraceLimit);
  return exception;
}

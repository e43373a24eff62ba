import type { Rejection } from '../reasons.js';

interface Named {
  readonly options: { readonly name: string };
}

/** A call, as an interceptor sees it. */
export interface InterceptedCall {
  readonly policy: Named & { readonly state: Named };
  readonly partition: { readonly circuitBreaker: { open(): void } | undefined };
}

/** The methods through which a driver reports the result of an attempt. */
export interface InterceptedTask {
  succeed(value: never): boolean;
  emit(value: never): boolean;
  complete(): boolean;
  fail(error: unknown): void;
}

/** Takes part in the start of every attempt of a runtime. */
export interface AttemptInterceptor {
  /** Called before the limiters. A rejection stops the attempt, as a limiter's does. */
  getRejection(call: InterceptedCall): Rejection | undefined;
  /** Called in place of `startOperation`. It must either call that or fail `task`. */
  startAttempt(call: InterceptedCall, task: InterceptedTask, startOperation: () => void): void;
}

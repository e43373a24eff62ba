import type { CallHandler, ExecutionContext, NestInterceptor } from '@nestjs/common';
import { finalize, Observable } from 'rxjs';
import { getErrorChain } from '../../classification/error-chain.js';
import type { Runtime } from '../../core/runtime/runtime.js';
import { resolveRequestDeadline } from './deadline-registry.js';
import { getDeadlineRoute } from './deadline-route.js';
import type { RunningHandler } from './request-deadline.js';
import { MODULE_NAME } from './request-deadline.options.js';

/** Reports the start and end of each handler to its `RequestDeadline`, and fails a request whose handler is late. */
export class RequestDeadlineInterceptor implements NestInterceptor {
  constructor(private readonly runtime: Runtime) {}

  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    const deadline = resolveRequestDeadline(context);
    if (!deadline) return next.handle();
    return new Observable((subscriber) => {
      let timeoutError: Error | undefined;
      const handler: RunningHandler = {
        handleTimeout(error) {
          if (getDeadlineRoute(context).writesResponse) return;
          // Deferred, so that a handler which catches the error of a cancelled call can still return a value.
          setImmediate(() => subscriber.error((timeoutError = error)));
        },
      };
      deadline.addHandler(handler);
      const subscription = deadline.scope.run(() =>
        next
          .handle()
          .pipe(finalize(() => deadline.removeHandler(handler)))
          .subscribe({
            next: (value) => subscriber.next(value),
            error: (error) => (timeoutError ? this.reportLateError(error, timeoutError) : subscriber.error(error)),
            complete: () => subscriber.complete(),
          }),
      );
      return () => {
        // Unsubscribing from a late handler would abort its running write, and hide when the handler ends.
        if (!timeoutError) subscription.unsubscribe();
      };
    });
  }

  /** The exception filters have already handled `timeoutError`, so they cannot log `error`. */
  private reportLateError(error: unknown, timeoutError: Error): void {
    if (getErrorChain(error).includes(timeoutError)) return;
    this.runtime.emit({ type: 'fault', policy: MODULE_NAME, source: 'handler', error });
  }
}

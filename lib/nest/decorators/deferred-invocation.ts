import { captureContext } from '../../core/context/scope.js';
import type { Attempt } from '../../core/execution/attempt.js';
import type { CallRequest, Operation } from '../../core/execution/driver.js';

/** A call of the method that was made before its limiters were asked. It serves as the first attempt. */
export interface StartedAttempt {
  readonly attempt: Attempt;
  /** Returns what the method returned, or throws what it threw. */
  readonly getResult: () => unknown;
}

/**
 * One call of a method that returns a stream. The method normally runs when the stream is consumed, after the limiters.
 * If nobody consumes it at once, it runs all the same, because calling it may be what does the work.
 */
export class DeferredInvocation<R extends CallRequest<unknown>> {
  readonly context = captureContext();
  private isConsumed = false;

  constructor(
    private readonly createRequest: () => R,
    private started?: StartedAttempt & { readonly request: R },
  ) {}

  /** Waits for all pending promise callbacks, so that a caller such as Nest, which awaits the stream first, is in time. */
  startUnlessConsumed(startAttempt: (request: R) => StartedAttempt, onError: () => void): void {
    const start = (): void => {
      if (this.isConsumed) return;
      try {
        const request = this.createRequest();
        this.started = { request, ...startAttempt(request) };
        this.started.attempt.isRejectable = true;
        this.started.getResult();
      } catch {
        // A later consumer gets the error, from `getResult` or from its own `createRequest`.
        onError();
      }
    };
    void Promise.resolve().then(() => this.isConsumed || process.nextTick(start));
  }

  /** Only the first consumer gets the attempt that has started. */
  consume(): { request: R; runningAttempt: Attempt | undefined } {
    const { started } = this;
    this.isConsumed = true;
    this.started = undefined;
    if (!started) return { request: this.createRequest(), runningAttempt: undefined };
    return { request: replaceFirstAttempt(started.request, started.getResult), runningAttempt: started.attempt };
  }
}

function replaceFirstAttempt<R extends CallRequest<unknown>>(request: R, getResult: () => unknown): R {
  const operation: Operation<unknown> = function (attempt, args) {
    return attempt.number === 1 ? getResult() : request.operation.call(this, attempt, args);
  };
  return { ...request, operation };
}

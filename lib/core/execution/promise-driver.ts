import { getProperty, isObject } from '../../util/properties.js';
import { addWeakAbortTarget } from '../../util/weak-abort-targets.js';
import { noop } from '../callbacks.js';
import type { AttemptTask } from './attempt-task.js';
import type { Attempt } from './attempt.js';
import type { CallRequest, Driver, Operation } from './driver.js';

export type AsyncOperation<T> = Operation<T | PromiseLike<T>>;

/** Runs `operation` in the scope of `attempt`. */
export function invokeOperation<T>(
  operation: AsyncOperation<T>,
  self: unknown,
  attempt: Attempt,
  args: unknown[] | undefined,
): Promise<T> {
  return attempt.scope!.invoke(callAsPromise<T>, operation, self, attempt, args);
}

/** Converts the result inside the scope, where a lazy query builder then starts. `Promise.try` would cost twice as much. */
function callAsPromise<T>(
  operation: AsyncOperation<T>,
  self: unknown,
  attempt: Attempt,
  args: unknown[] | undefined,
): Promise<T> {
  try {
    return Promise.resolve(operation.call(self, attempt, args));
  } catch (error) {
    return Promise.reject(error);
  }
}

/** Drives a call whose attempts are promises. */
export class PromiseDriver<T> implements Driver<T> {
  protected resolve: (value: T | PromiseLike<T>) => void = noop;
  protected reject: (error: unknown) => void = noop;

  constructor(readonly request: CallRequest<T | PromiseLike<T>>) {}

  /** Runs `startCall`, and returns the call's result. */
  run(startCall: () => void): Promise<T> {
    return new Promise((resolve, reject) => {
      this.setResolvers(resolve, reject);
      startCall();
    });
  }

  setResolvers(resolve: (value: T | PromiseLike<T>) => void, reject: (error: unknown) => void): void {
    this.resolve = resolve;
    this.reject = reject;
  }

  startAttempt(task: AttemptTask<T>): void {
    const { operation, self, args } = this.request;
    task.handle = invokeOperation(operation, self, task.attempt, args).then(
      (value) => this.handleValue(task, value),
      (error: unknown) => this.handleError(task, error),
    );
  }

  cancelAttempt(task: AttemptTask<T>): Promise<unknown> | undefined {
    return task.handle as Promise<unknown> | undefined;
  }

  rejectCall(error: unknown): void {
    this.reject(error);
  }

  runFallback(fallback: () => unknown): void {
    this.resolve(Promise.try(fallback) as Promise<T>);
  }

  protected handleError(task: AttemptTask<T>, error: unknown): void {
    task.fail(error);
  }

  private handleValue(task: AttemptTask<T>, value: T): void {
    const { attempt } = task;
    const { signal } = this.request;
    if (!task.isRunning && task.hasLost) return releaseResponse(value);
    if (!task.succeed(value)) return;
    // The result may be a stream that was opened with the attempt's signal, and that the caller can still close.
    if (signal && attempt.hasSignal) {
      addWeakAbortTarget(signal, attempt, [attempt.signal, value, getProperty(value, 'body')].filter(isObject));
    }
    this.resolve(value);
  }
}

/** An unread fetch `Response` holds its connection, if its request did not get the attempt's signal. */
function releaseResponse(value: unknown): void {
  if (Object.prototype.toString.call(value) === '[object Response]') (value as Response).body?.cancel().catch(noop);
}

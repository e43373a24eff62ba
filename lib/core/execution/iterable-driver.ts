import { noop } from '../callbacks.js';
import { type AttemptScope, getCurrentAttemptScope } from '../context/attempt-scope.js';
import type { ResolvedPolicy } from '../policy/resolved-policy.js';
import type { AttemptTask } from './attempt-task.js';
import type { Attempt } from './attempt.js';
import { Call } from './call.js';
import type { CallRequest, Driver } from './driver.js';

/** An attempt's iterator, and the `next()` of it that has not settled. */
interface Source<T> {
  iterator?: AsyncIterator<T>;
  pendingRead?: Promise<unknown>;
}

/** A step of the iteration, or the result of the fallback. */
type Step<T> = IteratorResult<T> | { readonly fallback: () => unknown };

/** Drives a call whose attempts are async iterables. It reads a value only when the consumer asks for one. */
class IterableDriver<T> implements Driver<T> {
  readonly streamKind = 'single';
  private readonly call: Call<T>;
  private task: AttemptTask<T> | undefined;
  private step = createStep<T>();
  private closing: Promise<unknown> | undefined;

  constructor(
    policy: ResolvedPolicy,
    partitionKey: unknown,
    readonly request: CallRequest<AsyncIterable<T>>,
    /** The attempt that waits for the next value. */
    private consumer: AttemptScope | undefined,
  ) {
    this.call = new Call(policy, policy.state.getPartition(partitionKey), this);
  }

  start(runningAttempt: Attempt | undefined): Promise<Step<T>> {
    const { promise } = this.step;
    this.call.start(runningAttempt);
    return promise;
  }

  next(input: unknown): Promise<Step<T>> {
    const { task, step } = this;
    this.consumer = getCurrentAttemptScope();
    if (task?.isActive) {
      task.startIdleTimer();
      this.read(task, (iterator) => iterator.next(input));
    }
    return step.promise;
  }

  /** Resolves when the source has closed, unless it is in the middle of a read. */
  close(): Promise<unknown> | undefined {
    const { task } = this;
    // A generator's `return()` waits for the pending read, so only the signal can end that.
    if (task && (task.handle as Source<T>).pendingRead) task.attempt.abort(undefined);
    this.call.cancel(undefined);
    this.step.resolve({ done: true, value: undefined });
    return this.closing;
  }

  startAttempt(task: AttemptTask<T>): void {
    const { operation, self, args } = this.request;
    const source: Source<T> = (task.handle = {});
    this.read(task, () => {
      source.iterator = operation.call(self, task.attempt, args)[Symbol.asyncIterator]();
      return source.iterator.next();
    });
  }

  cancelAttempt(task: AttemptTask<T>): Promise<unknown> | undefined {
    const { iterator, pendingRead } = (task.handle ?? {}) as Source<T>;
    const closing = Promise.resolve(this.call.policy.invokeHookSafely('teardown', () => iterator?.return?.())).catch(
      noop,
    );
    this.closing = pendingRead ? undefined : closing;
    return pendingRead;
  }

  rejectCall(error: unknown): void {
    this.step.reject(error);
  }

  runFallback(fallback: () => unknown): void {
    this.step.resolve({ fallback });
  }

  private read(task: AttemptTask<T>, getNext: (iterator: AsyncIterator<T>) => Promise<IteratorResult<T>>): void {
    const source = task.handle as Source<T>;
    task.attempt.scope!.setConsumer(this.consumer);
    const result = task.attempt.scope!.run(() => Promise.try(getNext, source.iterator!));
    source.pendingRead = result.then(
      (step) => this.call.runInContext(() => this.handleStep(task, step)),
      (error: unknown) => {
        source.iterator = source.pendingRead = undefined;
        this.call.runInContext(() => task.fail(error));
      },
    );
  }

  private handleStep(task: AttemptTask<T>, result: IteratorResult<T>): void {
    const source = task.handle as Source<T>;
    source.pendingRead = undefined;
    if (!task.isActive) return;
    if (result.done) {
      source.iterator = undefined;
      if (!task.complete()) return;
    } else if (!task.emit(result.value)) return;
    const { step } = this;
    this.task = task;
    this.step = createStep();
    step.resolve(result);
  }
}

function createStep<T>(): PromiseWithResolvers<Step<T>> {
  const step = Promise.withResolvers<Step<T>>();
  // The call can be aborted while the consumer is not reading. It gets the error with its next read.
  step.promise.catch(noop);
  return step;
}

export interface IterationStart<T> {
  readonly policy: ResolvedPolicy;
  readonly partitionKey: unknown;
  readonly request: CallRequest<AsyncIterable<T>>;
  readonly runningAttempt: Attempt | undefined;
}

/** Returns a generator of the call's values. On the first read, `runInContext` runs the start of the call. */
export function runIterable<T>(
  prepare: () => IterationStart<T> | Promise<IterationStart<T>>,
  runInContext: <R>(step: () => R) => R,
): AsyncGenerator<T> {
  let driver: IterableDriver<T> | undefined;
  let isClosed = false;
  async function* iterate(): AsyncGenerator<T> {
    const consumer = getCurrentAttemptScope();
    const start = prepare();
    // The enclosing attempt could be cancelled and closed during an `await`, before the call has joined its scope.
    const { policy, partitionKey, request, runningAttempt } = 'then' in start ? await start : start;
    if (isClosed) return;
    try {
      let step = await runInContext(() =>
        (driver = new IterableDriver(policy, partitionKey, request, consumer)).start(runningAttempt),
      );
      while (!('fallback' in step) && !step.done) step = await driver!.next(yield step.value);
      if (!('fallback' in step)) return step.value as unknown;
      const result = (await runInContext(step.fallback)) as T | AsyncIterable<T>;
      if (Symbol.asyncIterator in Object(result)) yield* result as AsyncIterable<T>;
      else yield result as T;
    } finally {
      await driver?.close();
    }
  }
  const generator = iterate();
  const closeGenerator = generator.return.bind(generator);
  // The generator's own `return()` would wait for a pending read, and so for all the retries of that read.
  generator.return = (value) => {
    isClosed = true;
    void driver?.close();
    return closeGenerator(value);
  };
  return generator;
}

import { defer, from, isObservable, type Observable, type ObservableInput, of, Subscriber } from 'rxjs';
import { isThenable } from '../core/callbacks.js';
import type { AttemptTask } from '../core/execution/attempt-task.js';
import type { Attempt } from '../core/execution/attempt.js';
import { Call } from '../core/execution/call.js';
import type { CallRequest, Driver } from '../core/execution/driver.js';
import type { Partition } from '../core/policy/partition.js';
import type { ResolvedPolicy } from '../core/policy/resolved-policy.js';

/** What a subscription runs. Only a decorated method has `self` and `args`. */
export type StreamRequest<T> = CallRequest<ObservableInput<T>>;

export function forwardValue<T>(this: Subscriber<T>, value: T): void {
  this.next(value);
}

export function forwardCompletion(this: Subscriber<unknown>): void {
  this.complete();
}

/** Runs the operation, and subscribes to its result, in the scope of `attempt`. */
export function subscribeToAttempt<T>(request: StreamRequest<T>, attempt: Attempt, subscriber: Subscriber<T>): void {
  attempt.scope!.invoke(subscribe<T>, request, attempt, subscriber, undefined);
}

function subscribe<T>(request: StreamRequest<T>, attempt: Attempt, subscriber: Subscriber<T>): void {
  try {
    const source = request.operation.call(request.self, attempt, request.args);
    if (!subscriber.closed) from(source).subscribe(subscriber);
  } catch (error) {
    subscriber.error(error);
  }
}

/** A `Subscriber` and not an observer, so that it can be closed while a synchronous source is still emitting. */
class AttemptSubscriber<T> extends Subscriber<T> {
  constructor(
    private readonly task: AttemptTask<T>,
    private readonly call: Call<T>,
    private readonly subscriber: Subscriber<T>,
  ) {
    super();
  }

  protected override _next(value: T): void {
    this.call.runInContext(() => {
      if (this.task.emit(value)) this.subscriber.next(value);
      this.task.startIdleTimer();
    });
  }

  protected override _error(error: unknown): void {
    this.call.runInContext(() => this.task.fail(error));
  }

  protected override _complete(): void {
    this.call.runInContext(() => {
      if (this.task.complete()) this.subscriber.complete();
    });
  }
}

/** Drives a call whose attempts are subscriptions. The first value counts as the attempt's success. */
export class ObservableDriver<T> implements Driver<T> {
  readonly call: Call<T>;

  constructor(
    policy: ResolvedPolicy,
    partition: Partition,
    readonly request: StreamRequest<T>,
    private readonly subscriber: Subscriber<T>,
  ) {
    this.call = new Call(policy, partition, this);
    subscriber.add(this);
  }

  /** The caller of a decorated method would get its values twice. The operator's user has asked for that. */
  get streamKind(): 'single' | 'repeatable' {
    return this.request.args === undefined ? 'repeatable' : 'single';
  }

  unsubscribe(): void {
    this.call.cancel(undefined);
  }

  startAttempt(task: AttemptTask<T>): void {
    const subscriber = (task.handle = new AttemptSubscriber(task, this.call, this.subscriber));
    subscribeToAttempt(this.request, task.attempt, subscriber);
  }

  cancelAttempt(task: AttemptTask<T>): undefined {
    this.call.policy.invokeHookSafely('teardown', () => (task.handle as Subscriber<T> | undefined)?.unsubscribe());
  }

  rejectCall(error: unknown): void {
    this.subscriber.error(error);
  }

  runFallback(fallback: () => unknown): void {
    const values = defer(() => {
      const result = fallback();
      return isObservable(result) || isThenable(result) ? from(result) : of(result);
    });
    (values as Observable<T>).subscribe(this.subscriber);
  }
}

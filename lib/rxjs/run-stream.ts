import { Subscriber } from 'rxjs';
import { captureContext } from '../core/context/scope.js';
import type { Attempt } from '../core/execution/attempt.js';
import { tryOpenFastPath } from '../core/execution/execute.js';
import type { Partition } from '../core/policy/partition.js';
import type { ResolvedPolicy } from '../core/policy/resolved-policy.js';
import {
  forwardCompletion,
  forwardValue,
  ObservableDriver,
  type StreamRequest,
  subscribeToAttempt,
} from './observable-driver.js';

/** Forwards a first attempt to the subscriber. Most never fail, so a `Call` is created only when one does. */
class FastPathSubscriber<T> extends Subscriber<T> {
  private readonly context = captureContext();
  private state: 'running' | 'streaming' | 'handed-over' = 'running';

  constructor(
    private readonly policy: ResolvedPolicy,
    private readonly partition: Partition,
    private readonly request: StreamRequest<T>,
    private readonly subscriber: Subscriber<T>,
    private readonly attempt: Attempt,
  ) {
    super(subscriber);
  }

  override unsubscribe(): void {
    const { state, attempt } = this;
    this.state = 'handed-over';
    if (state === 'running') this.partition.closeCall();
    try {
      super.unsubscribe();
    } finally {
      if (state === 'running') attempt.abort(undefined);
      if (state !== 'handed-over') attempt.scope!.close();
    }
  }

  protected override _next(value: T): void {
    this.recordSuccess();
    this.context.runInAsyncScope(forwardValue<T>, this.subscriber, value);
  }

  protected override _complete(): void {
    this.recordSuccess();
    this.context.runInAsyncScope(forwardCompletion, this.subscriber);
  }

  protected override _error(error: unknown): void {
    const hasEmitted = this.state === 'streaming';
    this.state = 'handed-over';
    this.context.runInAsyncScope(() => {
      const { call } = new ObservableDriver(this.policy, this.partition, this.request, this.subscriber);
      const task = call.adoptAttempt(this.attempt, hasEmitted);
      task.handle = this;
      task.fail(error);
    });
  }

  private recordSuccess(): void {
    if (this.state !== 'running') return;
    this.state = 'streaming';
    this.partition.recordFastPathSuccess();
  }
}

/** Serves one subscription in the current async context. `runningAttempt` is a first attempt that has started. */
export function runStream<T>(
  policy: ResolvedPolicy,
  request: StreamRequest<T>,
  subscriber: Subscriber<T>,
  partitionKey: unknown,
  runningAttempt?: Attempt,
): void {
  const partition = policy.state.getPartition(partitionKey);
  const attempt = runningAttempt ? undefined : tryOpenFastPath(policy, partition, request, true);
  if (!attempt) return new ObservableDriver(policy, partition, request, subscriber).call.start(runningAttempt);
  subscribeToAttempt(request, attempt, new FastPathSubscriber(policy, partition, request, subscriber, attempt));
}

import { defer, lastValueFrom, Observable } from 'rxjs';
import { Attempt, backoffRetry, CurrentAttempt, Retryable, RetrySignal } from '../../lib/index.js';

function createDecoratedService(policy) {
  class Service {
    @Retryable(policy)
    async promise(operation, @RetrySignal() _signal?, @CurrentAttempt() attempt?: Attempt) {
      return operation(attempt);
    }

    @Retryable(policy)
    stream(operation, @RetrySignal() _signal?, @CurrentAttempt() attempt?: Attempt): Observable<unknown> {
      return defer(async () => operation(attempt));
    }
  }
  return new Service();
}

/** Each entry point as `(policy, operation, signal) => promise`. With `backoffRetry`, `operation` gets no `Attempt`. */
export const ENTRY_POINTS: [string, (policy, operation, signal?) => Promise<unknown>][] = [
  ['execute', (policy, operation, signal) => policy.execute(operation, { signal })],
  ['a promise method', (policy, operation, signal) => createDecoratedService(policy).promise(operation, signal)],
  [
    'an Observable method',
    (policy, operation, signal) => lastValueFrom(createDecoratedService(policy).stream(operation, signal)),
  ],
  [
    'backoffRetry',
    (policy, operation, signal) => lastValueFrom(defer(async () => operation()).pipe(backoffRetry(policy, { signal }))),
  ],
];

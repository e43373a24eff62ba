import { AttemptScope } from '../context/attempt-scope.js';
import { getCurrentScope, type Scope } from '../context/scope.js';
import type { Partition } from '../policy/partition.js';
import type { ResolvedPolicy } from '../policy/resolved-policy.js';
import { Attempt } from './attempt.js';
import { Call } from './call.js';
import type { CallRequest } from './driver.js';
import { invokeOperation, PromiseDriver } from './promise-driver.js';

type PromiseRequest<T> = CallRequest<T | PromiseLike<T>>;

/**
 * Opens a call and returns its first attempt, if nothing can act on that attempt before it ends. Such a call needs no
 * `Call` unless it fails.
 */
export function tryOpenFastPath(
  policy: ResolvedPolicy,
  partition: Partition,
  request: CallRequest<unknown>,
  canExpire: boolean,
): Attempt | undefined {
  if (!policy.supportsFastPath || request.signal) return undefined;
  if (partition.budget?.isTimingCalls || policy.runtime.observesAttempts) return undefined;
  const parentScope = getCurrentScope();
  if (parentScope?.canExpire || policy.state.getRestrictions(partition)) return undefined;
  const ratePermit = partition.rateLimiter?.tryAcquireWithoutTask(request);
  if (partition.rateLimiter && !ratePermit) return undefined;
  const attempt = createFirstAttempt(parentScope, canExpire, policy.options.idempotent);
  attempt.ratePermit = ratePermit;
  partition.openCall();
  return attempt;
}

export function createFirstAttempt(parentScope: Scope | undefined, canExpire: boolean, isIdempotent: boolean): Attempt {
  const attempt = new Attempt();
  attempt.scope = new AttemptScope(parentScope, canExpire, isIdempotent);
  return attempt;
}

/** Runs `request` under `policy`. `runningAttempt` is a first attempt that has already started. */
export function runPromise<T>(
  policy: ResolvedPolicy,
  request: PromiseRequest<T>,
  partitionKey?: unknown,
  runningAttempt?: Attempt,
): Promise<T> {
  const partition = policy.state.getPartition(partitionKey);
  const attempt = runningAttempt ? undefined : tryOpenFastPath(policy, partition, request, false);
  if (!attempt) return runCall(policy, partition, new PromiseDriver(request), runningAttempt);
  // Bound, because closures here would make a successful call a tenth slower.
  return invokeOperation(request.operation, request.self, attempt, request.args).then(
    (finishFastPath<T>).bind(attempt, partition),
    (continueAfterFailure<T>).bind(attempt, policy, partition, request),
  );
}

export function runCall<T>(
  policy: ResolvedPolicy,
  partition: Partition,
  driver: PromiseDriver<T>,
  runningAttempt?: Attempt,
): Promise<T> {
  return driver.run(() => new Call(policy, partition, driver).start(runningAttempt));
}

function finishFastPath<T>(this: Attempt, partition: Partition, value: T): T {
  this.scope!.close();
  partition.recordFastPathSuccess();
  return value;
}

/** Returns a bare thenable, which saves each waiting call a promise. */
function continueAfterFailure<T>(
  this: Attempt,
  policy: ResolvedPolicy,
  partition: Partition,
  request: PromiseRequest<T>,
  error: unknown,
): PromiseLike<T> {
  const driver = new PromiseDriver(request);
  const then = (resolve: (value: T | PromiseLike<T>) => void, reject: (error: unknown) => void): void => {
    driver.setResolvers(resolve, reject);
    new Call(policy, partition, driver).adoptAttempt(this).fail(error);
  };
  return { then } as PromiseLike<T>;
}

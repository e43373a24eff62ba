import { getGiveUpInfo, RetryPolicy } from '../../../lib/index.js';
import { createFailingOperation, createFlakyOperation } from '../../support/failures.js';
import { getStats } from '../../support/internals.js';
import { advanceTime, sleep, trackPromise } from '../../support/time.js';

/** Defaults to one attempt and no budget, so that only the limiter under test affects the call. */
export const createPolicy = (options) =>
  new RetryPolicy({ name: 'p', maxAttempts: 1, initialDelay: 100, jitter: 'none', budget: false, ...options });

export const createPolicyWithBreaker = (circuitBreaker: object = {}, options = {}) =>
  createPolicy({ circuitBreaker, ...options });
export const createPolicyWithBudget = (options = {}) => createPolicy({ maxAttempts: 4, budget: true, ...options });

export { getStats };
export const getBudgetStats = (policy) => getStats(policy).budget!;

/** Tracks `promise`, and runs pending microtasks without advancing the time. */
export async function startAndFlush(promise) {
  const tracked = trackPromise(promise);
  await advanceTime(0);
  return tracked;
}

/** Returns `'ok'`, `'pending'` or the give-up reason of a tracked call. */
export const getResultReason = ({ state, error }) =>
  state === 'rejected' ? getGiveUpInfo(error)?.reason : state === 'resolved' ? 'ok' : state;

/** Returns functions that make calls through the entry point `call`, flushing microtasks after each. */
export function createSequentialCaller(call) {
  const tryOnce = async (policy, operation: () => unknown = createFlakyOperation(0)) =>
    getResultReason(await startAndFlush(call(policy, operation)));
  async function repeat(count, policy, operation) {
    for (let index = 0; index < count; index++) await tryOnce(policy, operation);
  }
  return { tryOnce, repeat };
}

/** Returns an operation that calls `finish` after `durationMs`. `callTimes` lists the times of its calls. */
export function createSlowOperation(durationMs, finish: () => unknown = () => 'ok') {
  const operation = () => (operation.callTimes.push(performance.now()), sleep(durationMs).then(finish));
  operation.callTimes = [] as number[];
  return operation;
}

export const createArray = (count, createItem) => Array.from({ length: count }, (_, index) => createItem(index));

/** Returns a function that starts `count` concurrent calls through the entry point `call`. */
export const createConcurrentCaller =
  (call) =>
  (policy, count, createOperation: (index) => any = () => createFailingOperation()) => {
    const operations = createArray(count, createOperation);
    return { operations, results: operations.map((operation) => trackPromise(call(policy, operation))) };
  };

export const countAttempts = (operations) => operations.reduce((sum, operation) => sum + operation.callTimes.length, 0);

export const createPolicyWithoutJitter = (options = {}) =>
  new RetryPolicy({ name: 'p', initialDelay: 100, jitter: 'none', ...options });

import { jest } from '@jest/globals';
import { RetryPolicy } from '../../../lib/index.js';
import { waitUntil } from '../../support/wait-until.js';

export const failure = new Error('dependency is down');

/** A call that always fails. Its 4 attempts start at 0, 1, 2 and 3 s. */
export function createFailingCall() {
  const policy = new RetryPolicy({ initialDelay: 1000, maxDelay: 1000, jitter: 'none', budget: false });
  const operation = jest.fn(() => Promise.reject(failure));
  const waitForStart = () => waitUntil(() => operation.mock.calls.length > 0);
  return { operation, waitForStart, execute: () => policy.execute(operation) };
}

/** A call whose only attempt runs until the test calls `resolve`. */
export function createPendingCall(idempotent) {
  const { promise, resolve } = Promise.withResolvers<string>();
  const state: { signal?: AbortSignal } = {};
  const execute = () => new RetryPolicy({ idempotent }).execute(({ signal }) => ((state.signal = signal), promise));
  return { execute, resolve, waitForSignal: () => waitUntil(() => state.signal) };
}

export const getRemainingTime = () =>
  new RetryPolicy({ totalTimeout: Infinity }).execute((attempt) => String(attempt.remainingTime));

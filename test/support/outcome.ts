import { classifyFailure } from '../../lib/index.js';

/** Resolves with the rejection reason of `promise`, and rejects if `promise` resolves. */
export function getRejection(promise: PromiseLike<unknown>): PromiseLike<any> {
  return promise.then(
    () => Promise.reject(new Error('Expected a rejection')),
    (error) => error,
  );
}

export async function getRejectionKind(promise: PromiseLike<unknown>) {
  return classifyFailure(await getRejection(promise)).kind;
}

import { markFailure } from '../../lib/index.js';

export const createFailure = (kind, retryAfter?) => markFailure(new Error(kind), kind, { retryAfter });

export const createHttpError = (status, method = 'get', headers = {}) =>
  Object.assign(new Error(`status ${status}`), {
    isAxiosError: true,
    config: { method },
    response: { status, headers },
  });

export const neverSettle = () => new Promise<never>(() => {});

/**
 * Returns an operation that fails `failureCount` times and then returns 'ok'. `callTimes` lists the times of its
 * calls.
 */
export function createFlakyOperation(failureCount, createError: (attempt) => unknown = () => new Error('boom')) {
  const operation = async () => {
    operation.callTimes.push(performance.now());
    if (operation.callTimes.length <= failureCount) throw createError(operation.callTimes.length);
    return 'ok';
  };
  operation.callTimes = [] as number[];
  return operation;
}

export const createFailingOperation = (createError?) => createFlakyOperation(Infinity, createError);

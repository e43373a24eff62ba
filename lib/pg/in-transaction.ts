import type { Pool } from 'pg';
import { classifyFailure } from '../classification/classify-failure.js';
import { annotateFailure } from '../classification/mark-failure.js';
import { getCurrentAttemptScope } from '../core/context/attempt-scope.js';
import { runInOpenTransaction } from '../core/context/open-transaction.js';
import { addAbortTarget, removeAbortTarget } from '../util/abort-targets.js';
import type { IdempotencyOptions } from './idempotency/idempotency-options.js';
import type { JsonResult } from './idempotency/json.js';
import { Session } from './session.js';
import { parseTransactionOptions, type TransactionOptions } from './transaction-options.js';
import { Transaction, type Work } from './transaction.js';

/**
 * Makes one attempt at a transaction, on a dedicated client, and resolves only if it was committed. Put the retry around
 * this call. A lost connection is `transient` if the transaction was rolled back, and `ambiguous` if that is unknown.
 */
export function inTransaction<T>(
  pool: Pool,
  work: Work<T>,
  options?: TransactionOptions & { idempotency?: undefined },
): Promise<T>;
/** With `idempotency`, the first call and every repeat resolve with the result after a round trip through JSON. */
export function inTransaction<T>(
  pool: Pool,
  work: Work<T>,
  options: TransactionOptions & { idempotency: IdempotencyOptions },
): Promise<JsonResult<T>>;
export function inTransaction<T>(pool: Pool, work: Work<T>, options?: TransactionOptions): Promise<T | JsonResult<T>>;
export async function inTransaction(pool: Pool, work: Work<unknown>, input: TransactionOptions = {}): Promise<unknown> {
  const options = parseTransactionOptions(input);
  const { signal } = options;
  if (!('totalCount' in pool)) throw new TypeError('inTransaction needs a pg Pool, to take a client for each attempt');
  signal?.throwIfAborted();

  let transaction: Transaction | undefined;
  const outcome = Promise.withResolvers<unknown>();
  const checkout = Promise.withResolvers<Transaction>();
  const abortTarget = { abort: () => outcome.reject(transaction ? transaction.abort(signal?.reason) : signal?.reason) };
  if (signal) addAbortTarget(signal, abortTarget);
  // Recorded in advance: if a concurrent step fails the attempt first, this transaction continues and can still commit.
  const retractEffect = getCurrentAttemptScope()?.recordEffect('transaction open or committed');
  try {
    // With the promise form, the client would be without an `error` listener until the next microtask.
    pool.connect((error, client) => {
      if (!client) checkout.reject(markConnectError(error));
      else if (signal?.aborted) client.release();
      else checkout.resolve((transaction = new Transaction(new Session(pool, client), options)));
    });
    checkout.promise
      .then((opened) => runInOpenTransaction(() => opened.run(work)))
      .then(outcome.resolve, outcome.reject);
    return await outcome.promise;
  } finally {
    if (!transaction?.mayHaveEffect) retractEffect?.();
    if (signal) removeAbortTarget(signal, abortTarget);
  }
}

/** No statement has been sent, so a connection lost during startup applied nothing. */
function markConnectError(error: unknown): unknown {
  return classifyFailure(error).kind === 'ambiguous' ? annotateFailure(error, 'transient') : error;
}

import type { Failure } from './failure.js';

const IN_FAILED_SQL_TRANSACTION = '25P02';

/** Whether the statement was rejected because an earlier statement had aborted its PostgreSQL transaction. */
export function isAbortedTransaction(failure: Failure): boolean {
  return failure.code === IN_FAILED_SQL_TRANSACTION;
}

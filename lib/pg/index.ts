export { IdempotencyError } from './idempotency/idempotency-error.js';
export type { IdempotencyOptions } from './idempotency/idempotency-options.js';
export {
  createIdempotencyTable,
  type DeleteExpiredKeysOptions,
  deleteExpiredIdempotencyKeys,
  IDEMPOTENCY_TABLE_SQL,
} from './idempotency/idempotency-table.js';
export type { JsonResult } from './idempotency/json.js';
export { inTransaction } from './in-transaction.js';
export type { Isolation, TransactionOptions } from './transaction-options.js';

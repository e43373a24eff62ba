import type { Pool } from 'pg';
import { type Fields, parseFields } from '../../core/options/parse-fields.js';
import { createIntegerSchema } from '../../core/options/schemas.js';
import { parseSignal } from '../parse-signal.js';

export const TABLE_NAME = 'safe_retry_idempotency_keys';

/** Creates the table of idempotency keys and its index, in the first schema of `search_path`. For migrations. */
export const IDEMPOTENCY_TABLE_SQL: string = `CREATE TABLE IF NOT EXISTS ${TABLE_NAME} (
  scope text COLLATE "C" NOT NULL,
  key text COLLATE "C" NOT NULL,
  version smallint NOT NULL,
  payload_hash text NOT NULL,
  result text,
  expires_at timestamptz NOT NULL,
  PRIMARY KEY (scope, key)
);
CREATE INDEX IF NOT EXISTS ${TABLE_NAME}_expires_at ON ${TABLE_NAME} (expires_at);`;

export interface DeleteExpiredKeysOptions {
  /** The number of rows that one statement deletes. Default: 1,000. */
  batchSize?: number | string;
  /** Aborting it rejects before the next batch. Default: none. */
  signal?: AbortSignal;
}

const DELETE_FIELDS: Fields<{ batchSize: number; signal: AbortSignal }> = {
  batchSize: createIntegerSchema(1),
  signal: parseSignal,
};
const DEFAULT_BATCH_SIZE = 1000;

/** A locked row is being reused by a transaction, or deleted by another instance. */
const DELETE_BATCH_SQL = `DELETE FROM ${TABLE_NAME} WHERE ctid = ANY (ARRAY(
  SELECT ctid FROM ${TABLE_NAME} WHERE expires_at <= now() ORDER BY expires_at LIMIT $1 FOR UPDATE SKIP LOCKED))`;

/** Creates the table of idempotency keys unless it exists. Several instances may call it at the same time. */
export async function createIdempotencyTable(pool: Pool): Promise<void> {
  // Even with IF NOT EXISTS, the DDL needs privileges and waits for every open transaction that has a key.
  const { rowCount } = await pool.query('SELECT WHERE to_regclass($1) IS NOT NULL', [TABLE_NAME]);
  if (rowCount) return;
  // Without the lock, concurrent CREATE statements fail with a unique violation in the catalog.
  await pool.query(`SELECT pg_advisory_xact_lock(hashtext('${TABLE_NAME}')); ${IDEMPOTENCY_TABLE_SQL}`);
}

/** Deletes the expired keys, in one short transaction per batch, and resolves with their number. */
export async function deleteExpiredIdempotencyKeys(
  pool: Pool,
  options: DeleteExpiredKeysOptions = {},
): Promise<number> {
  const { batchSize = DEFAULT_BATCH_SIZE, signal } = parseFields(
    DELETE_FIELDS,
    options,
    'deleteExpiredIdempotencyKeys',
  );
  let deletedCount = 0;
  for (;;) {
    signal?.throwIfAborted();
    const rowCount = (await pool.query(DELETE_BATCH_SQL, [batchSize])).rowCount ?? 0;
    deletedCount += rowCount;
    if (rowCount < batchSize) return deletedCount;
  }
}

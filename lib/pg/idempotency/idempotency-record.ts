import { annotateFailure } from '../../classification/mark-failure.js';
import { getProperty } from '../../util/properties.js';
import type { Session } from '../session.js';
import { IdempotencyError } from './idempotency-error.js';
import type { KeyedRequest } from './idempotency-options.js';
import { TABLE_NAME } from './idempotency-table.js';
import { decodeValue, encodeValue } from './json.js';

/** The open transaction has inserted the key's row, which blocks every repeat until it ends. */
export interface KeyClaim {
  readonly request: KeyedRequest;
  readonly xid: string;
  /** Quoted by the server and qualified with its schema, because the work may change `search_path`. */
  readonly tableName: string;
}

export interface StoredResult {
  readonly storedResult: unknown;
}

const ROW_VERSION = 1;
const SERIALIZATION_FAILURE = '40001';
const MAX_CLAIM_ATTEMPTS = 5;

/**
 * Both writes are upserts. An UPDATE would search the index, and at `serializable` its predicate lock would make
 * transactions with unrelated keys conflict.
 */
const createUpsertSql = (tableName: string, insertCondition: string): string => `
  INSERT INTO ${tableName} AS stored (scope, key, version, payload_hash, result, expires_at)
  SELECT $1::text, $2::text, ${ROW_VERSION}, $3::text, $4::text, clock_timestamp() + $5::float8 * interval '1 millisecond'
  WHERE ${insertCondition}
  ON CONFLICT (scope, key) DO UPDATE SET version = excluded.version, payload_hash = excluded.payload_hash,
    result = excluded.result, expires_at = excluded.expires_at`;

/** Returns no row if the key is in use. That row is then locked, so it cannot be deleted before it is read. */
const CLAIM_SQL = `${createUpsertSql(TABLE_NAME, 'true')} WHERE stored.expires_at <= now()
  RETURNING pg_current_xact_id()::text AS xid,
    (pg_identify_object('pg_class'::regclass, stored.tableoid, 0)).identity AS "tableName"`;

const SELECT_SQL = `SELECT version::text, payload_hash, result FROM ${TABLE_NAME} WHERE scope = $1 AND key = $2`;

/** Claims the key, or returns the result that is stored under it. Waits for an open transaction that has claimed it. */
export async function claimKey(
  session: Session,
  request: KeyedRequest,
  beginSql: string,
): Promise<KeyClaim | StoredResult> {
  const { scope, key, payloadHash, ttl } = request;
  for (let attemptCount = 1; ; attemptCount++) {
    try {
      const { rows } = await session.query<Omit<KeyClaim, 'request'>>(CLAIM_SQL, [scope, key, payloadHash, null, ttl]);
      return rows[0] ? { ...rows[0], request } : await readResult(session, request);
    } catch (error) {
      // Above `read committed`, the row that this transaction waited for is visible only to a new snapshot.
      if (getProperty(error, 'code') !== SERIALIZATION_FAILURE || attemptCount === MAX_CLAIM_ATTEMPTS) throw error;
      await session.query(`ROLLBACK; ${beginSql}`);
      session.lastFailure = undefined;
    }
  }
}

/** Stores `result`, and returns it as a repeat will read it. Returns `undefined` if the claim's transaction has ended. */
export async function storeResult(
  session: Session,
  { request, xid, tableName }: KeyClaim,
  result: unknown,
): Promise<StoredResult | undefined> {
  const { scope, key, payloadHash, ttl, maxResultBytes } = request;
  const json = encodeValue(result, 'the result of work');
  const byteCount = Buffer.byteLength(json);
  if (byteCount > maxResultBytes) {
    const message = `inTransaction: the result of work is ${byteCount} bytes of JSON, and idempotency.maxResultBytes is ${maxResultBytes}. The transaction was rolled back.`;
    throw annotateFailure(new RangeError(message), 'permanent');
  }
  const sql = createUpsertSql(tableName, 'pg_current_xact_id()::text = $6');
  const { rowCount } = await session.query(sql, [scope, key, payloadHash, json, ttl, xid]);
  return rowCount ? { storedResult: decodeValue(json) } : undefined;
}

async function readResult(session: Session, { scope, key, payloadHash }: KeyedRequest): Promise<StoredResult> {
  const { rows } = await session.query<{ version: string; payload_hash: string; result: string | null }>(SELECT_SQL, [
    scope,
    key,
  ]);
  const row = rows[0]!;
  if (Number(row.version) !== ROW_VERSION) {
    throw createUnreadableRowError(`has format version ${row.version}, and this release reads version ${ROW_VERSION}`);
  }
  if (row.payload_hash !== payloadHash) {
    throw new IdempotencyError(
      'IDEMPOTENCY_KEY_REUSED',
      'The idempotency key was already used with a different payload',
    );
  }
  if (row.result === null) throw createUnreadableRowError('has no result, because the earlier work sent COMMIT itself');
  return { storedResult: decodeValue(row.result) };
}

/** An earlier call has committed something under this key, so running the work again is not safe. */
function createUnreadableRowError(problem: string): Error {
  return annotateFailure(new Error(`inTransaction: the row of this idempotency key ${problem}`), 'ambiguous');
}

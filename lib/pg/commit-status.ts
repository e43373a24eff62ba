import { setTimeout as sleep } from 'node:timers/promises';
import type { Client, PoolClient, QueryResult } from 'pg';
import { noop } from '../core/callbacks.js';
import { getProperty } from '../util/properties.js';
import { IN_FAILED_TRANSACTION, type Session } from './session.js';

/** What is read before COMMIT, to look up its outcome later. All values are text, which no custom type parser alters. */
export interface TransactionIdentity {
  /** `null` if the transaction wrote nothing. */
  readonly xid: string | null;
  /** The same on a primary and its physical standbys, whose transaction IDs have one meaning. */
  readonly cluster: string;
  /** Changes with every restart, crash and failover. `null` if the server cannot show that. */
  readonly incarnation: string | null;
}

export type CommitStatus = 'committed' | 'aborted' | 'unknown';

const MIN_POLL_INTERVAL_MS = 5;
const MAX_POLL_INTERVAL_MS = 250;
/** undefined_function, insufficient_privilege and feature_not_supported. */
const UNSUPPORTED_CODES = new Set<unknown>(['42883', '42501', '0A000']);
const SAVEPOINT = 'safe_retry_identity';

const CLUSTER_SQL = '(pg_control_system()).system_identifier::text';
/**
 * The postmaster survives the crash of a backend, but the recovery that follows resets all statistics. Before version 15,
 * reading them waits for the statistics collector, which is too slow for every transaction.
 */
const INCARNATION_SQL = `CASE WHEN current_setting('server_version_num')::int >= 150000 THEN
  extract(epoch FROM pg_postmaster_start_time())::text || '/' ||
  extract(epoch FROM pg_stat_get_bgwriter_stat_reset_time())::text END`;

/**
 * A standby may not have received the commit yet. An ID that the primary has not assigned yet was lost in a crash or a
 * failover, and `pg_xact_status` would raise an error for it.
 */
const STATUS_SQL = `SELECT ${CLUSTER_SQL} AS cluster, ${INCARNATION_SQL} AS incarnation, CASE
  WHEN pg_is_in_recovery() THEN 'standby'
  WHEN $1::xid8 >= pg_current_xact_id() THEN 'aborted'
  ELSE pg_xact_status($1::xid8) END AS status`;

/** If the server received neither COMMIT nor the disconnection, the transaction would stay open with its locks. */
const TERMINATE_SQL = `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
  WHERE backend_xid = $1::xid8::xid AND state = 'idle in transaction' AND ${INCARNATION_SQL} = $2`;

const unsupportedClients = new WeakSet<PoolClient>();

/**
 * Reads the identity of the open transaction in one round trip. With `assignsId`, a transaction without an ID gets one.
 * Returns `undefined` if the server lacks or denies the functions. The savepoint keeps the transaction usable then.
 */
export async function readTransactionIdentity(
  session: Session,
  assignsId: boolean,
): Promise<TransactionIdentity | undefined> {
  if (unsupportedClients.has(session.client)) return undefined;
  const xidSql = assignsId ? 'pg_current_xact_id()' : 'pg_current_xact_id_if_assigned()';
  try {
    const results = await session.send(
      `SAVEPOINT ${SAVEPOINT}; SELECT ${xidSql}::text AS xid, ${CLUSTER_SQL} AS cluster, ${INCARNATION_SQL} AS incarnation`,
    );
    return (results as QueryResult<TransactionIdentity>[])[1]?.rows[0];
  } catch (error) {
    const code = getProperty(error, 'code');
    if (session.discarded || code === IN_FAILED_TRANSACTION) throw error;
    if (UNSUPPORTED_CODES.has(code)) unsupportedClients.add(session.client);
    await session.query(`ROLLBACK TO ${SAVEPOINT}`);
    return undefined;
  }
}

/** Polls for the outcome of a transaction on new connections, until it is known or `signal` aborts. Never rejects. */
export async function resolveCommitStatus(
  identity: TransactionIdentity,
  createClient: () => Client,
  signal: AbortSignal,
): Promise<CommitStatus> {
  const { promise: aborted, resolve } = Promise.withResolvers<undefined>();
  const handleAbort = (): void => resolve(undefined);
  signal.addEventListener('abort', handleAbort);
  let interval = MIN_POLL_INTERVAL_MS;
  try {
    while (!signal.aborted) {
      const status = await pollCommitStatus(identity, createClient, aborted).catch(noop);
      if (status) return status;
      await sleep(interval, undefined, { signal }).catch(noop);
      interval = Math.min(interval * 2, MAX_POLL_INTERVAL_MS);
    }
    return 'unknown';
  } finally {
    signal.removeEventListener('abort', handleAbort);
  }
}

async function pollCommitStatus(
  identity: TransactionIdentity,
  createClient: () => Client,
  aborted: Promise<undefined>,
): Promise<CommitStatus | undefined> {
  const client = createClient();
  try {
    return await Promise.race([queryCommitStatus(client, identity), aborted]);
  } finally {
    client.end().catch(noop);
    // `end` waits for the server to close its side, which an unreachable server never does.
    client.connection?.stream.destroy();
  }
}

/** Returns `undefined` if a later poll may know more. */
async function queryCommitStatus(client: Client, identity: TransactionIdentity): Promise<CommitStatus | undefined> {
  await client.connect();
  const { rows } = await client.query<Omit<TransactionIdentity, 'xid'> & { status: string | null }>(STATUS_SQL, [
    identity.xid,
  ]);
  const { cluster, incarnation, status } = rows[0]!;
  if (cluster !== identity.cluster || status === null) return 'unknown';
  // This holds even if the ID was reused, because only the ID of a lost transaction can be.
  if (status === 'aborted') return 'aborted';
  // In another incarnation, the ID may belong to a different transaction.
  if (status === 'committed') return incarnation !== null && incarnation === identity.incarnation ? status : 'unknown';
  if (status === 'in progress') await client.query(TERMINATE_SQL, [identity.xid, identity.incarnation]);
  return undefined;
}

import type { FailureKind } from '../failure.js';
import { createKindLookup, type Classifier } from '../classifier.js';
import { getUnlistedKind } from '../error-text.js';
import { asString, getProperty } from '../../util/properties.js';

/** By number, because mysql2 has no name or the wrong name for MariaDB's errors, and Prisma passes on only the number. */
const getKindByErrno = createKindLookup({
  transient: [
    ...[1205, 1213, 1614, 1020, 3101, 3572], // a lock timeout, a deadlock or a conflict with another transaction
    ...[3024, 1969, 4031], // a server-side timeout, which rolls back
    ...[1040, 1203, 1637, 1135, 1041, 1037], // insufficient resources
    ...[1615, 1412], // the table changed during the statement
    ...[1290, 1836, 1792, 3032], // a read-only or offline server, as after a failover
    ...[45012, 45028], // the mariadb driver's connect timeout and pool timeout
  ],
  ambiguous: [
    ...[1053, 1927, 3169, 1180], // a shutdown, a killed connection or a failure during COMMIT
    ...[2006, 2013], // a lost server, as a proxy reports it
    ...[45001, 45004, 45009, 45011, 45013, 45019, 45026], // the mariadb driver's lost connections
  ],
  aborted: [1317],
  quota: [1226, 1021, 1114],
  permanent: [1153, 1043], // in SQLSTATE class 08, but caused by an oversized packet or a bad handshake
});

const getKindByCode = createKindLookup({
  transient: [
    ...['ER_LOCK_DEADLOCK', 'ER_LOCK_WAIT_TIMEOUT', 'ER_LOCK_NOWAIT', 'ER_XA_RBDEADLOCK', 'ER_CHECKREAD'],
    ...['ER_CON_COUNT_ERROR', 'ER_TOO_MANY_USER_CONNECTIONS', 'ER_TOO_MANY_CONCURRENT_TRXS', 'ER_CANT_CREATE_THREAD'],
    ...['ER_OUT_OF_RESOURCES', 'ER_OUTOFMEMORY', 'ER_NEED_REPREPARE', 'ER_TABLE_DEF_CHANGED', 'ER_QUERY_TIMEOUT'],
    ...['ER_OPTION_PREVENTS_STATEMENT', 'ER_READ_ONLY_MODE', 'ER_CANT_EXECUTE_IN_READ_ONLY_TRANSACTION'],
    ...['ER_TRANSACTION_ROLLBACK_DURING_COMMIT', 'ER_SERVER_OFFLINE_MODE', 'ER_GET_CONNECTION_TIMEOUT'],
    ...['ER_CLIENT_INTERACTION_TIMEOUT', 'POOL_CONNLIMIT', 'POOL_ENQUEUELIMIT', 'POOL_NONEONLINE'],
  ],
  ambiguous: [
    ...['ER_SERVER_SHUTDOWN', 'ER_CONNECTION_KILLED', 'ER_SESSION_WAS_KILLED', 'ER_ERROR_DURING_COMMIT'],
    /^ER_NET_(READ|WRITE|ERROR)/,
    /^PROTOCOL_(CONNECTION_LOST|SEQUENCE_TIMEOUT|PACKETS_OUT_OF_ORDER|UNEXPECTED_PACKET|ENQUEUE_AFTER_FATAL_ERROR)$/,
  ],
  aborted: ['ER_QUERY_INTERRUPTED'],
  quota: ['ER_USER_LIMIT_REACHED', 'ER_DISK_FULL', 'ER_RECORD_FILE_FULL'],
  permanent: ['POOL_CLOSED', 'POOL_NOEXIST', 'WARN_DATA_TRUNCATED', 'HANDSHAKE_NO_SSL_SUPPORT', 'HANDSHAKE_SSL_ERROR'],
});

const getKindByMessage = createKindLookup({
  transient: ['No connections available.', 'Queue limit reached.'],
  permanent: ['Pool is closed.'],
});

/** Classifies an error of the server or of the mariadb driver by its number, and then by its SQLSTATE class. */
export function getMysqlErrnoKind(errno: unknown, sqlState: string, message: string): FailureKind {
  const kind = typeof errno === 'number' ? getKindByErrno(String(errno)) : undefined;
  if (kind) return kind;
  if (sqlState.startsWith('08')) return 'ambiguous';
  // The messages of data, constraint and syntax errors quote the user's values.
  return /^(2[23]|42)/.test(sqlState) ? 'permanent' : getUnlistedKind(message);
}

/** mysql2, mysql and mariadb. */
export const classifyMysqlError: Classifier = ({ error, code, message }) => {
  const kind = code ? getKindByCode(code) : getKindByMessage(message);
  if (kind) return kind;
  const sqlState = asString(getProperty(error, 'sqlState'));
  const errno = sqlState || code.startsWith('ER_') ? (getProperty(error, 'errno') ?? 0) : -1;
  // The mariadb driver also adds a SQLSTATE to socket errors, whose `errno` is negative.
  return typeof errno === 'number' && errno >= 0 ? getMysqlErrnoKind(errno, sqlState, message) : undefined;
};

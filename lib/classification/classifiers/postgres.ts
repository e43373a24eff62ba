import type { FailureKind } from '../failure.js';
import { createKindLookup, type Classifier } from '../classifier.js';
import { getUnlistedKind } from '../error-text.js';
import { getProperty, asString } from '../../util/properties.js';

export const SQLSTATE = /^(\d[\dA-Z]|F0|HV|P0|XX)[\dA-Z]{3}$/;

/** From the appendix "PostgreSQL Error Codes". A pattern stands for whole classes. */
const getKindBySqlState = createKindLookup({
  transient: [
    ...['08001', '08004', '53000', '53200', '53300', '57P03'], // no connection, or insufficient resources
    ...['40000', '40001', '40P01', '55006', '55P03', '72000'], // a conflict with another transaction
    ...['25P03', '25P04', '57014', '57P05'], // a server-side timeout, which rolls back
    '25006', // a standby, as after a failover
  ],
  // A shutdown can be reported after the commit was written.
  ambiguous: ['08000', '08003', '08006', '08007', '40003', '57000', '57P01', '57P02'],
  server: ['58000', '58030', 'XX000'],
  quota: ['53100', '53400'],
  permanent: ['57P04', /^(0A|2[1-358BD]|3[DF]|4[24]|54|P0)/],
});

/** pg and pg-pool give their own errors no code. Lost connections and query timeouts follow the general rules. */
const getKindByMessage = createKindLookup({
  transient: [
    'timeout expired',
    'timeout exceeded when trying to connect',
    'Connection terminated due to connection timeout',
  ],
  permanent: [
    'Cannot use a pool after calling end on the pool',
    'Client was closed and is not queryable',
    'Client has already been connected. You cannot reuse a client.',
    'Release called on client which has already been released to the pool.',
    'The server does not support SSL connections',
    /^SASL: /,
  ],
});

/** The codes of postgres.js, which Drizzle often runs on. */
const getKindByDriverCode = createKindLookup({
  transient: ['CONNECT_TIMEOUT'],
  permanent: [
    'CONNECTION_ENDED',
    'UNDEFINED_VALUE',
    'UNSAFE_TRANSACTION',
    'MAX_PARAMETERS_EXCEEDED',
    'NOT_TAGGED_CALL',
    'SASL_SIGNATURE_MISMATCH',
    'AUTH_TYPE_NOT_IMPLEMENTED',
    'SSL_NOT_SUPPORTED',
  ],
});

/** PgBouncer's pool timeout and connection limit. It sends all of its errors as protocol violations. */
const PGBOUNCER_REJECTION = /\bquery_wait_timeout\b|\bno more connections allowed\b/;

export const classifyPostgresError: Classifier = ({ error, code, message }) => {
  if (!code) return getKindByMessage(message);
  return SQLSTATE.test(code)
    ? getSqlStateKind(code, message, asString(getProperty(error, 'severity')))
    : getKindByDriverCode(code);
};

export function getSqlStateKind(code: string, message: string, severity: string): FailureKind | undefined {
  if (code === '57014' && message.includes('user request')) return 'aborted';
  if (code === '08P01' && PGBOUNCER_REJECTION.test(message)) return 'transient';
  const kind = getKindBySqlState(code);
  // Without a severity, five digits may be another library's code.
  if (!severity || (kind && kind !== 'server')) return kind;
  // These two end the session, at a point that the error does not show. PgBouncer reports a lost server so.
  return severity === 'FATAL' || severity === 'PANIC' ? 'ambiguous' : (kind ?? getUnlistedKind(message));
}

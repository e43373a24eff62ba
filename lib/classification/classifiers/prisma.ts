import { createKindLookup, createFallbackResult, type ClassifierInput, type Classifier } from '../classifier.js';
import { getProperty, getPath, asString } from '../../util/properties.js';
import { getUnlistedKind } from '../error-text.js';
import type { FailureKind } from '../failure.js';
import { getMysqlErrnoKind } from './mysql.js';
import { SQLSTATE, getSqlStateKind } from './postgres.js';

const getKindByCode = createKindLookup({
  transient: ['P1001', 'P1002', 'P2024', 'P2034', 'P2037'],
  ambiguous: ['P1008', 'P1017', 'P5006', 'P5009', 'P5010', 'P6004'],
  throttled: ['P5011'],
  quota: ['P6003'],
});

/** For the errors that come without a code, and for P2028, which covers several. */
const getKindByMessage = createKindLookup({
  transient: [
    /Can't reach database server|was reached but timed out|Timed out fetching a new connection|Unable to start a transaction|Too many database connections|write conflict or a deadlock/,
  ],
  ambiguous: [/Server has closed the connection|kind: (Closed|Io)\b/],
});

/** The `kind` of a driver adapter's error, which raw queries pass on under P2010. */
const getKindByAdapterKind = createKindLookup({
  transient: ['DatabaseNotReachable', 'TransactionWriteConflict', 'TooManyConnections'],
  ambiguous: ['ConnectionClosed', 'SocketTimeout'],
});

function getAdapterKind(details: unknown): FailureKind | undefined {
  const getText = (key: string): string => asString(getProperty(details, key));
  return getText('kind') === 'mysql'
    ? getMysqlErrnoKind(getProperty(details, 'code'), getText('state'), getText('message'))
    : getKindByAdapterKind(getText('kind'));
}

export const classifyPrismaError: Classifier = (input) => {
  const { error, name, code, message } = input;
  if (name === 'DriverAdapterError') return getAdapterKind(getProperty(error, 'cause'));
  if (!name.startsWith('PrismaClient')) return /^P\d{4}$/.test(code) ? getKindByCode(code) : undefined;
  if (name === 'PrismaClientValidationError') return 'permanent';
  const adapterKind = getAdapterKind(getPath(error, 'meta', 'driverAdapterError', 'cause'));
  if (adapterKind) return adapterKind;
  const state = getPrismaSqlState(input);
  const kind =
    getKindByCode(code || asString(getProperty(error, 'errorCode'))) ??
    (state ? getSqlStateKind(state, message, 'ERROR') : getKindByMessage(message));
  // The lines before the last one quote the caller's source code.
  const lastLine = message.slice(message.trimEnd().lastIndexOf('\n') + 1);
  const outcomeUnknown = name === 'PrismaClientUnknownRequestError' || name === 'PrismaClientRustPanicError';
  return kind ?? createFallbackResult(outcomeUnknown ? 'ambiguous' : getUnlistedKind(lastLine));
};

/** The SQLSTATE: Prisma 7 keeps it in the adapter's error, and earlier versions in `meta` or only in the message. */
export function getPrismaSqlState({ error, message }: ClassifierInput): string | undefined {
  const meta = getProperty(error, 'meta');
  const candidates = [
    getPath(meta, 'driverAdapterError', 'cause', 'originalCode'),
    getPath(meta, 'driverAdapterError', 'cause', 'code'),
    getProperty(meta, 'code'),
    /PostgresError \{ code: "(\w{5})"/.exec(message)?.[1],
  ];
  return candidates.map(asString).find((candidate) => SQLSTATE.test(candidate));
}

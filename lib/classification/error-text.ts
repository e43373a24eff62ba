import type { ClassifierInput } from './classifier.js';

/** Wrappers put the original message before or after their own text, which can be a whole SQL statement. */
const MAX_EDGE_LENGTH = 512;

function joinPatterns(patterns: readonly RegExp[], flags = 'i'): RegExp {
  return new RegExp(patterns.map(({ source }) => source).join('|'), flags);
}

const TRANSPORT = /\b(?:conn(?:ection)?|socket|channel|stream|transport|websocket|peer|(?:the|this) client)s?\b/.source;
const CLOSED = /(?:clos(?:ed?|ing)|lost|reset|terminat(?:ed|ing|ion)|ended|dropped|destroyed|broken?|killed)\b/.source;
const FAILED = /(?:aborted|interrupted|severed|crashed|dead|died|gone|error|failed|failure|not (?:open|writ\w+))\b/
  .source;

/** The connection closed during the operation, or was already closed, which can hide an earlier lost write. */
const CONNECTION_LOST = joinPatterns([
  new RegExp(`${TRANSPORT}(?: \\S{1,80}){0,5}? ${CLOSED}`),
  new RegExp(`\\b(?:conn(?:ection)?|socket|websocket|transport|network|link):? (?:\\w+ ){0,2}${FAILED}`),
  new RegExp(`\\b${CLOSED}(?: \\w+){0,2} ${TRANSPORT}`),
  /\bE(?:CONNRESET|CONNABORTED|PIPE|NOTCONN|NETRESET)\b|\bdisconnect|\bnot connected\b|\bh[au]ng up\b|broken pipe/,
  /\b(?:other side|server|remote|host)(?: \w+){0,2} (?:closed|gone away|shut(?:ting)? ?down)|\bclient (?:is|was) closed/,
  /\b(?:premature|unexpected)(?:ly)? (?:close|eof\b|end of (?:stream|file))|end-of-file on comm|\bfetch failed\b/,
  /\bnot queryable\b|\bmax retries per request\b/,
]);

const TIMEOUT = /\btime[ds]?[ -]?out|\bE(?:SOCKET)?TIMED?OUT\b|\bdeadline (?:\w+ )?(?:exceeded|expired)/i;

/** The operation timed out in the client's own queue. */
const POOL_TIMEOUT = joinPatterns(
  [
    /\btime[ds]?[ -]?out\b[^.\n]{0,30}?\b(?:acquir|obtain|fetch|get|check|wait)\w* (?:\w+ ){0,4}?(?:connection|pool|resource)\b(?! to (?:close|end|drain))/,
    /\b(?:pool|acquire|acquisition|checkout|connection request|resource ?request)(?: connection)? time[ds]?[ -]?out/,
    /\btimeout exceeded when trying to connect|\btimed out after \w+ waiting to be sent/,
    /\boperation timed out for an unknown reason/, // tarn, the pool of Knex and mssql
  ],
  'gi',
);

/** No connection was established. "Connection timeout" is absent: clients also use it for an established one. */
const CONNECT_FAILURE = joinPatterns(
  [
    /(?:\bconnection (?:error|failed): )?(?:\bconnect E[A-Z]+|\bgetaddrinfo E\w+|\bECONNREFUSED|\bconnection refused)\b/,
    /\b(?:connect|handshake|connack) time[ds]?[ -]?out|\btime[ds]?[ -]?out (?:while |when )?(?:connecting|trying to connect)/,
    /\bconnection terminated due to connection timeout|\bsocket disconnected before secure TLS connection/,
  ],
  'gi',
);

/** What the name, code and message of an error show, for errors that no table lists. */
export type TextEvidence = 'connection-lost' | 'timeout' | 'pool-timeout' | 'connect-failure';

/** Keeps both ends of a long message, and splits a quoted code such as `CONNECTION_CLOSED` into words. */
function normalizeMessage(message: string): string {
  const isLong = message.length > 2 * MAX_EDGE_LENGTH;
  const edges = isLong ? `${message.slice(0, MAX_EDGE_LENGTH)}\n${message.slice(-MAX_EDGE_LENGTH)}` : message;
  return edges.replace(/(?<=[A-Z])_(?=[A-Z])/g, ' ');
}

/** `SocketClosedError` becomes "Socket Closed", and `QUERY_TIMEOUT` becomes "QUERY TIMEOUT". */
function splitIdentifier(identifier: string): string {
  return identifier
    .slice(0, MAX_EDGE_LENGTH)
    .replace(/(?:Error|Exception)$/, '')
    .replace(/(?<=[a-z])(?=[A-Z])|[_.-]/g, ' ');
}

/** A phrase about an unsent request counts only if the rest of `text` shows no lost connection and no timeout. */
function findEvidence(text: string): TextEvidence | undefined {
  const withoutPoolTimeout = text.replace(POOL_TIMEOUT, '\n');
  const remainder = withoutPoolTimeout.replace(CONNECT_FAILURE, '\n');
  if (CONNECTION_LOST.test(remainder)) return 'connection-lost';
  if (TIMEOUT.test(remainder)) return 'timeout';
  if (withoutPoolTimeout !== text) return 'pool-timeout';
  return remainder === text ? undefined : 'connect-failure';
}

/** The message is more specific than the name and the code: a `TimeoutError` can describe a pool timeout. */
export function getTextEvidence({ name, code, message }: ClassifierInput): TextEvidence | undefined {
  const fromMessage = findEvidence(normalizeMessage(message));
  if (fromMessage === 'connection-lost' || (name === 'Error' && !code)) return fromMessage;
  const fromIdentifiers = findEvidence(`${splitIdentifier(name)}\n${splitIdentifier(code)}`);
  if (fromIdentifiers === 'connection-lost') return fromIdentifiers;
  return fromMessage === 'timeout' ? (fromIdentifiers ?? fromMessage) : (fromMessage ?? fromIdentifiers);
}

/** Whether the text shows that the outcome is unknown: a lost connection, or a timeout after sending. */
export function showsUnknownOutcome(input: ClassifierInput): boolean {
  const evidence = getTextEvidence(input);
  return evidence === 'connection-lost' || evidence === 'timeout';
}

/** The kind of a driver's error that its table does not list. A lost connection is never `permanent`. */
export function getUnlistedKind(message: string): 'ambiguous' | 'permanent' {
  return CONNECTION_LOST.test(normalizeMessage(message)) ? 'ambiguous' : 'permanent';
}

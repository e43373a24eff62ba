import type { FailureKind } from '../failure.js';
import { createKindLookup, type Classifier } from '../classifier.js';
import { getUnlistedKind } from '../error-text.js';
import { asArray, asString, getProperty } from '../../util/properties.js';

/** The names of an error reply in ioredis and in node-redis. */
const REPLY_NAMES = new Set(['ReplyError', 'ErrorReply', 'SimpleError', 'BlobError']);

/** A reply's code is the first word of its message. */
const getKindByReply = createKindLookup({
  transient: [
    /^(LOADING|BUSY|TRYAGAIN|CLUSTERDOWN|MASTERDOWN|READONLY|NOREPLICAS|MOVED|ASK|UNBLOCKED|ERR max number of clients)\b/,
  ],
  server: [/^MISCONF\b/],
  quota: [/^OOM\b/],
});

const getKindByName = createKindLookup({
  transient: ['ClientOfflineError', 'WatchError', 'CommandTimeoutDuringMaintenanceError'],
  // The client resends commands after a lost connection, and reports only why it stopped.
  ambiguous: [
    ...['MaxRetriesPerRequestError', 'ClusterAllFailedError'],
    ...['ReconnectStrategyError', 'RootNodesUnavailableError', 'MaxCommandRedirectionsError'],
  ],
});

/** The clients give their own errors no code. */
const getKindByMessage = createKindLookup({
  transient: ["Stream isn't writeable and enableOfflineQueue options is false", 'The queue is full'],
  ambiguous: [
    // Its name is `AbortError`, although the caller did not abort.
    'Command aborted due to connection close',
    // A cluster client reports these while it resends a command.
    /^(Cluster isn't ready|None of startup nodes is available|All sentinels are unreachable|Too many Cluster redirections)/,
  ],
});

function getReplyKind(reply: unknown): FailureKind {
  const message = asString(getProperty(reply, 'message'));
  return getKindByReply(message) ?? getUnlistedKind(message);
}

/** ioredis and node-redis. */
export const classifyRedisError: Classifier = ({ error, name, message }) => {
  if (name === 'MultiErrorReply') {
    // Redis does not roll back, so the other commands of the transaction were applied.
    const replies = asArray(getProperty(error, 'replies'));
    const kinds = asArray(getProperty(error, 'errorIndexes')).map((index) => getReplyKind(replies[Number(index)]));
    return kinds.includes('permanent') ? 'permanent' : 'ambiguous';
  }
  if (name === 'ConnectionTimeoutError' && message === 'Connection timeout') return 'transient';
  if (!REPLY_NAMES.has(name)) return getKindByName(name) ?? getKindByMessage(message);
  // EXECABORT discards the whole transaction, and the rejected commands give the reason.
  const kinds = asArray(getProperty(error, 'previousErrors')).map(getReplyKind);
  return kinds.find((kind) => kind !== 'transient') ?? kinds[0] ?? getReplyKind(error);
};

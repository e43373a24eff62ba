import type { FailureKind } from '../failure.js';
import { createKindLookup, createFallbackResult, type Classifier, type ClassifierInput } from '../classifier.js';
import { showsUnknownOutcome } from '../error-text.js';
import { asArray, getProperty } from '../../util/properties.js';

const getKindByServerCode = createKindLookup({
  // LockTimeout, WriteConflict, no member to read from (two), NoSuchTransaction, not the primary (three)
  transient: [24, 112, 133, 134, 251, 10107, 13435, 13436],
  // The network between members (four), time limits (two), the write concern (two), shutdown and step-down (five)
  ambiguous: [6, 7, 89, 9001, 50, 262, 64, 100, 91, 189, 11600, 11601, 11602],
  // IngressRequestRateLimitExceeded, and Cosmos DB's RequestRateTooLarge
  throttled: [462, 16500],
  quota: [12501, 14031],
});

const getKindByName = createKindLookup({
  transient: ['MongoWaitQueueTimeoutError'],
  // The driver resends a write whose connection was lost, so a failure to select a server can follow an applied write.
  ambiguous: ['MongoWriteConcernError', 'MongoOperationTimeoutError', /ServerSelection|PoolCleared|Network/],
});

const WRITE_COUNTS = ['insertedCount', 'modifiedCount', 'deletedCount', 'upsertedCount'];

function hasPartialResult(error: unknown): boolean {
  const result = getProperty(error, 'result') ?? getProperty(error, 'partialResult');
  return WRITE_COUNTS.some((key) => typeof getProperty(result, key) === 'number' && getProperty(result, key) !== 0);
}

/** The kind of the last command that the driver sent. Its labels are more specific than its codes. */
function getCommandKind(input: ClassifierInput, labels: unknown[]): FailureKind | undefined {
  const { properties, name, message } = input;
  if (labels.includes('SystemOverloadedError')) return labels.includes('RetryableError') ? 'throttled' : 'ambiguous';
  if (labels.includes('NoWritesPerformed') || message.includes('buffering timed out')) return 'transient';
  // The error may answer the driver's own retry. Only the driver can resend safely, with the write's transaction number.
  if (labels.includes('RetryableWriteError')) return 'ambiguous';
  const kind = getKindByName(name);
  if (kind) return kind;
  if (typeof properties.code === 'number') return getKindByServerCode(String(properties.code));
  return showsUnknownOutcome(input) ? 'ambiguous' : undefined;
}

/** The MongoDB driver and Mongoose. */
export const classifyMongoError: Classifier = (input) => {
  const { error, name } = input;
  if (!name.startsWith('Mongo') && name !== 'PoolClearedOnNetworkError') return undefined;
  const labels = asArray(getProperty(error, 'errorLabels'));
  if (labels.includes('UnknownTransactionCommitResult')) return 'ambiguous';
  if (labels.includes('TransientTransactionError')) return 'transient';
  const kind = getCommandKind(input, labels);
  const isBulkWrite = name.includes('BulkWrite');
  // Part of a batch may be written, whatever stopped the rest.
  if (isBulkWrite && kind !== 'quota' && (kind || hasPartialResult(error))) return 'ambiguous';
  if (isBulkWrite && !kind && getProperty(getProperty(error, 'errorResponse'), 'name') !== undefined)
    return 'ambiguous';
  return kind ?? createFallbackResult('permanent');
};

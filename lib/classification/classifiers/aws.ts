import { createKindLookup, type Classifier } from '../classifier.js';
import { asArray, getProperty, asString } from '../../util/properties.js';

const getKindByName = createKindLookup({
  throttled: [
    ...[
      'BandwidthLimitExceeded',
      'LimitExceededException',
      'PriorRequestNotComplete',
      'RequestLimitExceeded',
      'SlowDown',
    ],
    /Throttl|TooManyRequests|ThroughputExceeded/,
  ],
  transient: [
    ...['RequestTimeout', 'RequestTimeoutException', 'IDPCommunicationError', 'OperationAborted'],
    ...['RequestTimeTooSkewed', 'RequestExpired', 'RequestInTheFuture'],
    ...[
      'TransactionConflictException',
      'TransactionConflict',
      'ReplicatedWriteConflictException',
      'ConditionalRequestConflict',
    ],
  ],
  // A duplicate of this request is still running, or the model received the request and timed out.
  ambiguous: ['TransactionInProgressException', 'ModelTimeoutException'],
  quota: ['OverLimit', /QuotaExceeded/],
});

const CONNECT_TIMEOUT = /did not establish a connection|without establishing a connection/;

/** The AWS SDK names the failure in `name`, whatever the status: it throttles with 400 and 403. */
export const classifyAwsError: Classifier = ({ error, properties, name, message, http }) => {
  if (name === 'CredentialsProviderError') return 'permanent';
  if (name === 'TimeoutError' && CONNECT_TIMEOUT.test(message)) return 'transient';
  // Version 3 has `$metadata`, and version 2 `retryable`.
  if (!properties.awsMetadata && !(http && getProperty(error, 'retryable') !== undefined)) return undefined;
  if (name === 'TransactionCanceledException') {
    const reasons = asArray(getProperty(error, 'CancellationReasons')).map((reason) =>
      asString(getProperty(reason, 'Code')),
    );
    const kinds = reasons.filter((reason) => reason !== 'None').map(getKindByName);
    return kinds.includes(undefined) ? 'permanent' : kinds[0];
  }
  const trait = getProperty(error, '$retryable');
  if (getProperty(trait, 'throttling')) return 'throttled';
  return getKindByName(name) ?? (trait && http && http.status < 500 && http.status !== 429 ? 'transient' : undefined);
};

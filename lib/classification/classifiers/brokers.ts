import { createKindLookup, createFallbackResult, type Classifier } from '../classifier.js';
import { showsUnknownOutcome } from '../error-text.js';
import { asString, getProperty } from '../../util/properties.js';

const getKindByKafkaType = createKindLookup({
  // The leader can report these after it has appended the records.
  ambiguous: [
    ...['UNKNOWN', 'REQUEST_TIMED_OUT', 'NETWORK_EXCEPTION', 'NOT_ENOUGH_REPLICAS_AFTER_APPEND'],
    ...['NOT_LEADER_FOR_PARTITION', 'KAFKA_STORAGE_ERROR'],
  ],
  transient: ['BROKER_NOT_AVAILABLE', 'REBALANCE_IN_PROGRESS'],
});

/** KafkaJS resends by itself and reports only the last error, so an earlier request may have been applied. */
export const classifyKafkaError: Classifier = (input) => {
  const { error, properties, name, message } = input;
  if (!name.startsWith('KafkaJS')) return undefined;
  if (name === 'KafkaJSNumberOfRetriesExceeded' || getProperty(error, 'retryCount') !== undefined) return 'ambiguous';
  if (name === 'KafkaJSConnectionError' && message === 'Connection timeout') return 'transient';
  const isRetriable = getProperty(error, 'retriable');
  const type = asString(properties.type);
  if (type) return getKindByKafkaType(type) ?? (isRetriable ? 'transient' : 'permanent');
  return isRetriable || showsUnknownOutcome(input) ? undefined : createFallbackResult('permanent');
};

/** amqplib quotes the broker's reply code, as in `404 (NOT-FOUND)`. A failed handshake has it only in the message. */
const AMQP_REPLY =
  /^(?:Operation failed|Handshake terminated|Channel closed|Connection closed)[^(]{0,60} (\d{3}) \([A-Z_-]+\)/;

const getKindByAmqpCode = createKindLookup({
  transient: [405], // RESOURCE-LOCKED
  ambiguous: [200, 320, 501, 504, 505, 506, 541], // a shutdown, a framing error or a failure of the broker
});

const getKindByAmqpMessage = createKindLookup({
  transient: ['Socket closed abruptly during opening handshake'],
  // A nack does not say that no queue took the message.
  ambiguous: ['message nacked'],
});

export const classifyAmqpError: Classifier = ({ message }) => {
  const replyCode = AMQP_REPLY.exec(message)?.[1];
  return replyCode ? (getKindByAmqpCode(replyCode) ?? 'permanent') : getKindByAmqpMessage(message);
};

/** The reason codes of MQTT 5, and return code 3 of MQTT 3. */
const getKindByMqttCode = createKindLookup({
  transient: [3, 136, 137, 145, 156], // unavailable, busy, packet identifier in use, use another server
  ambiguous: [128, 131, 139, 141, 142, 152, 160], // unspecified errors, and the broker's reasons to disconnect
  throttled: [147, 150, 159],
  quota: [151],
});

export const classifyMqttError: Classifier = ({ properties, name, message }) => {
  if (message === 'No connection to broker') return 'transient';
  if (name !== 'ErrorWithReasonCode' || typeof properties.code !== 'number') return undefined;
  return getKindByMqttCode(String(properties.code)) ?? 'permanent';
};

/** The codes of nats 2. Its timeouts and closed connections follow the general rules. */
const getKindByNatsCode = createKindLookup({
  transient: ['503', 'CONNECTION_REFUSED', 'CONNECTION_TIMEOUT'], // 503: no responders
  permanent: ['MAX_PAYLOAD_EXCEEDED', /^(BAD|INVALID)_|_(VIOLATION|EXPIRED)$/],
});

/** The names of nats 3. */
const getKindByNatsName = createKindLookup({
  transient: ['NoResponders', 'NoRespondersError'],
  permanent: ['AuthorizationError', 'PermissionViolationError', 'InvalidSubjectError'],
});

export const classifyNatsError: Classifier = ({ name, code }) =>
  name === 'NatsError' ? getKindByNatsCode(code) : createFallbackResult(getKindByNatsName(name));

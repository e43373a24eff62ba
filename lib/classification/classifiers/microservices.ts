import { createKindLookup, createFallbackResult, type Classifier } from '../classifier.js';
import { getErrorProperties } from '../error-properties.js';
import { getUnlistedKind } from '../error-text.js';
import { getProperty, isObject } from '../../util/properties.js';

const getKindByMessage = createKindLookup({ permanent: [/^There is no matching (message|event) handler/] });

const getKindByName = createKindLookup({
  transient: ['EmptyResponseException'],
  // The response could not be read, so the handler ran.
  ambiguous: [
    ...['CorruptedPacketLengthException', 'InvalidJSONFormatException', 'InvalidTcpDataReceptionException'],
    ...['MaxPacketLengthExceededException', 'MaxSendBufferSizeExceededException'],
  ],
  permanent: [
    ...['RpcException', 'WsException'],
    /^Invalid(Message|Grpc|Kafka|Mqtt|Proto)\w*Exception$|^Max(Kafka|Mqtt|Redis|Rmq)\w+ExceededException$/,
  ],
});

/** Nest's `ClientProxy` rejects with strings and plain objects as well as errors. */
export const classifyMicroserviceError: Classifier = ({ properties, name, message }) => {
  if (properties.status !== 'error') return createFallbackResult(getKindByMessage(message) ?? getKindByName(name));
  // Nest masks a handler's failure with this message, and an RPC has no safe method. Any other is an RpcException.
  return message === 'Internal server error' ? 'ambiguous' : getUnlistedKind(message);
};

/**
 * Whether `error` is a plain object with a code and a message, as `new RpcException({ code, message })` arrives,
 * or an array of objects, as validators throw. A parsed HTTP error body looks the same, so an observed response has
 * priority.
 */
export function isSerializedError(error: unknown): boolean {
  const { className, name, code, message } = getErrorProperties(error);
  if (className === 'Array') return isObject(getProperty(error, '0'));
  return className === 'Object' && name === undefined && code !== undefined && typeof message === 'string';
}

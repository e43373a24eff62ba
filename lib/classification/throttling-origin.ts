import { asString, getProperty } from '../util/properties.js';
import { getErrorChain } from './error-chain.js';
import { getMark } from './mark-failure.js';

/** The errors of MongoDB, MQTT.js, an inner policy and `@nestjs/throttler`. */
const OTHER_ORIGIN_NAME = /^Mongo|^(ErrorWithReasonCode|CallRejectedError|ThrottlerException)$/;

/** Whether a `throttled` error may describe an HTTP or gRPC response, and not another protocol or a local limiter. */
export function mayBeHttpThrottling(error: unknown): boolean {
  return !getErrorChain(error).some(
    (cause) =>
      // A mark does not say which step it describes.
      getMark(cause) !== undefined ||
      // A mail server's reply.
      getProperty(cause, 'responseCode') !== undefined ||
      [cause, getProperty(cause, 'constructor')].some((source) =>
        OTHER_ORIGIN_NAME.test(asString(getProperty(source, 'name'))),
      ),
  );
}

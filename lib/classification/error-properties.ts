import { getProperty } from '../util/properties.js';

/** The properties that are read from every error. Static access is several times faster than `getProperty`. */
// eslint-disable-next-line @typescript-eslint/explicit-function-return-type -- the type is this list
function pickProperties(error: Readonly<Record<string, unknown>>) {
  return {
    name: error.name,
    className: (error.constructor as { name?: unknown } | undefined)?.name,
    code: error.code,
    message: error.message,
    type: error.type,
    syscall: error.syscall,
    details: error.details,
    metadata: error.metadata,
    responseCode: error.responseCode,
    status: error.status,
    statusCode: error.statusCode ?? error.httpStatusCode ?? error.httpStatus,
    response: error.response ?? error.$response,
    awsMetadata: error.$metadata,
    config: error.config,
    options: error.options,
    request: error.request,
    // class-validator rejects with an array of errors.
    errors: Array.isArray(error) ? error : error.errors,
    meta: error.meta,
    // The standard's property, then those of Stripe, TypeORM, Sequelize, Nest's RpcException and tedious.
    wrapped: [
      error.cause,
      error.detail,
      error.driverError,
      error.parent,
      error.error,
      error.originalError,
      // Those of SuppressedError, amqp-connection-manager, Objection and Apollo.
      error.suppressed,
      error.err,
      error.nativeError,
      error.networkError,
    ],
  };
}

export type ErrorProperties = Readonly<ReturnType<typeof pickProperties>>;

/** A getter that throws hides only its own property. */
export function getErrorProperties(error: unknown): ErrorProperties {
  try {
    return pickProperties(Object(error) as Record<string, unknown>);
  } catch {
    const get = (_: unknown, key: string): unknown =>
      key === 'constructor' ? { name: getProperty(getProperty(error, key), 'name') } : getProperty(error, key);
    return pickProperties(new Proxy<Record<string, unknown>>({}, { get }));
  }
}

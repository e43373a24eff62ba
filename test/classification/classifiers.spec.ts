import { describe, expect, it } from '@jest/globals';
import { classifyFailure } from '../../lib/classification/classify-failure.js';

const createError = (fields, message = 'failed') => Object.assign(new Error(message), fields);
const createHttpError = (status, headers = {}, data?) => ({
  response: { status, headers, data },
  request: { method: 'POST' },
});
const createPgError = (code, severity = 'ERROR') => createError({ name: 'error', code, severity });
const createAwsError = (name, httpStatusCode, fields = {}) =>
  createError({ name, $fault: 'client', $metadata: { httpStatusCode }, ...fields });
const createCancellationError = (...codes) =>
  createAwsError('TransactionCanceledException', 400, { CancellationReasons: codes.map((Code) => ({ Code })) });
const createGrpcError = (code, details) => createError({ code, details, metadata: new Map() });
const createMongoError = (code, name = 'MongoServerError') => createError({ name, code, errorLabels: [] });
const createPrismaError = (code, meta?, message?) =>
  createError({ name: 'PrismaClientKnownRequestError', code, meta }, message);
const createStripeError = (type, statusCode, fields = {}) => createError({ type, statusCode, headers: {}, ...fields });
const createFetchError = (cause) => new TypeError('fetch failed', { cause });
const createKafkaError = (type, retriable) => createError({ name: 'KafkaJSProtocolError', type, retriable });
const createMqttError = (code, message?) => createError({ name: 'ErrorWithReasonCode', code }, message);
const connectTimeout = createError({ code: 'ETIMEDOUT', syscall: 'connect' });

/** Documented errors that the recorded shapes do not include. */
const documentedErrors = {
  transient: {
    "PgBouncer's pool timeout": createError({ code: '08P01', severity: 'FATAL' }, 'query_wait_timeout'),
    'a refused SQL Server connection': createError({ name: 'ConnectionError', code: 'ESOCKET', cause: connectTimeout }),
    'a MariaDB statement timeout': createError({ errno: 1969, sqlState: '70100' }),
    'a changed WATCH key in node-redis': createError({ name: 'WatchError' }),
    'a Kafka partition without a leader': createKafkaError('LEADER_NOT_AVAILABLE', true),
    'a NATS request without responders': createError({
      name: 'RequestError',
      cause: createError({ name: 'NoResponders' }),
    }),
    'a nats 2 request without responders': createError({ name: 'NatsError', code: '503' }),
    'a busy MQTT broker': createMqttError(137),
    'a refused RabbitMQ connection': { err: createError({ code: 'ECONNREFUSED' }), url: 'amqp://localhost' },
    'connect timeouts on every address': Object.assign(new AggregateError([connectTimeout]), { code: 'ETIMEDOUT' }),
    'a missing Unix socket': createError({ code: 'ENOENT', syscall: 'connect' }),
    'a refused HTTP/2 stream': createError(
      { code: 'ERR_HTTP2_STREAM_ERROR' },
      'Stream closed with error code NGHTTP2_REFUSED_STREAM',
    ),
    'a refusal through node-fetch': createError({ name: 'FetchError', code: 'ECONNREFUSED' }),
    'a 409 with x-should-retry': createHttpError(409, { 'X-Should-Retry': 'True' }),
    'a DynamoDB transaction conflict': createCancellationError('None', 'TransactionConflict'),
    'a gRPC name that does not resolve': createGrpcError(14, 'Name resolution failed for target dns:orders'),
    'an idle-in-transaction timeout': createPgError('25P03', 'FATAL'),
    'a deadlock in a raw Prisma 6 query': createPrismaError('P2010', { code: '40P01' }),
    'a MySQL replica': createError({ code: 'ER_OPTION_PREVENTS_STATEMENT', errno: 1290 }),
    'a full Sequelize pool': createError({ name: 'SequelizeConnectionAcquireTimeoutError' }),
    'a MongoDB secondary': createMongoError(13435),
    'a busy Redis script': createError({ name: 'ReplyError' }, 'BUSY Redis is busy running a script'),
    'a nodemailer 6 greeting timeout': createError({ code: 'ETIMEDOUT', command: 'CONN' }, 'Greeting never received'),
  },
  throttled: {
    'an MQTT message rate limit': createMqttError(150),
    "GitHub's 403": createHttpError(403, { 'x-ratelimit-remaining': '0', 'x-ratelimit-reset': '30' }),
    "Google's 403": createHttpError(403, {}, { error: { code: 403, errors: [{ reason: 'userRateLimitExceeded' }] } }),
    'a status as text': createHttpError('429'),
    'DynamoDB throughput': createAwsError('ProvisionedThroughputExceededException', 400),
    'the AWS throttling trait': createAwsError('NewlyNamedException', 400, { $retryable: { throttling: true } }),
    "Stripe's lock timeout": createStripeError('StripeRateLimitError', 429, { code: 'lock_timeout' }),
  },
  server: {
    'a 503 with an invalid Retry-After': createHttpError(503, { 'retry-after': 'soon' }),
    'a 500 with x-should-retry': createHttpError(500, { 'x-should-retry': 'true' }),
    'a PostgreSQL I/O error': createPgError('58030'),
  },
  ambiguous: {
    'a Kafka append with too few replicas': createKafkaError('NOT_ENOUGH_REPLICAS_AFTER_APPEND', true),
    'a refusal after the retries of KafkaJS': createError({
      name: 'KafkaJSNumberOfRetriesExceeded',
      cause: connectTimeout,
    }),
    'a RabbitMQ shutdown': new Error('Connection closed: 320 (CONNECTION-FORCED) with message "shutdown"'),
    'a RabbitMQ nack': new Error('message nacked'),
    'an unspecified MQTT error': createMqttError(128),
    'a released TypeORM query runner': createError({ name: 'QueryRunnerAlreadyReleasedError' }),
    'a lost upstream of a gRPC proxy': createGrpcError(14, 'reset reason: connection termination'),
    'a cluster that ran out of redirections': new Error('Too many Cluster redirections. Last error: ECONNREFUSED'),
    'an unreachable host, with no proof of when': createError({ code: 'EHOSTUNREACH' }),
    'a fetch that failed for an unknown reason': createFetchError(new Error('odd')),
    'an unparsable 200': createError({
      name: 'ParseError',
      code: 'ERR_BODY_PARSE_FAILURE',
      response: { statusCode: 200 },
    }),
    "Nest's 408 from another service": createHttpError(408, {}, { statusCode: 408, message: 'Request Timeout' }),
    'a 429 after a redirected POST': {
      ...createHttpError(429),
      request: { method: 'POST', _redirectable: { _redirectCount: 1 } },
    },
    'a Stripe request still in flight': createStripeError('StripeInvalidRequestError', 409, {
      code: 'idempotency_key_in_use',
    }),
    'a gRPC call that ended without a status': createGrpcError(2, 'No status information received'),
    'a reset gRPC stream': createGrpcError(13, 'Received RST_STREAM with code 2'),
    'an unknown statement outcome': createPgError('40003'),
    "PgBouncer's lost server": createPgError('08P01', 'FATAL'),
    'a MySQL shutdown': createError({ code: 'ER_SERVER_SHUTDOWN' }),
    'a MongoDB step-down': createMongoError(189),
    'a batch that met a MongoDB secondary': createMongoError(10107, 'MongoBulkWriteError'),
    "ioredis's abort of a sent command": createError({ name: 'AbortError' }, 'Command aborted due to connection close'),
  },
  quota: {
    'a 402': createHttpError(402),
    'a quota in a body that got left as text': {
      response: { statusCode: 429, body: '{"error":{"type":"insufficient_quota"}}' },
    },
    'a full disk': createPgError('53100'),
  },
  permanent: {
    'an oversized Kafka message': createKafkaError('MESSAGE_TOO_LARGE', false),
    'a rejected MQTT login': createMqttError(135, 'Connection refused: Not authorized'),
    'a NATS permission violation': createError({ name: 'NatsError', code: 'PERMISSIONS_VIOLATION' }),
    'a missing Kysely row': createError({ name: 'NoResultError' }),
    'a missing Mongoose document': createError({ name: 'DocumentNotFoundError' }),
    'an unlisted error that forbids a retry': createError({ retryable: false }),
    'a 403 with Retry-After': createHttpError(403, { 'retry-after': '7' }),
    'x-should-retry: false': createHttpError(503, new Headers({ 'retry-after': '1', 'x-should-retry': 'false' })),
    'an expired certificate': createFetchError(createError({ code: 'CERT_HAS_EXPIRED' })),
    'a redirect loop': createFetchError(new Error('redirect count exceeded')),
    'a failed DynamoDB condition': createCancellationError('TransactionConflict', 'ConditionalCheckFailed'),
    'a gRPC NOT_FOUND, whatever its text': createGrpcError(5, 'No connection established for this user'),
    'an SQLSTATE of a later release': createPgError('2Z999'),
    'a wrong number of parameters': createPgError('08P01'),
    'a missing Prisma record': createPrismaError('P2025'),
    'a MySQL syntax error': createError({ code: 'ER_PARSE_ERROR' }),
    'a missing TypeORM entity': createError({ name: 'EntityNotFoundError' }),
    'a nodemailer 6 certificate error': createError({ code: 'ESOCKET', command: 'CONN' }, 'self-signed certificate'),
  },
  unknown: {
    'a plain object without a code': { message: 'boom' },
    'a missing host': createError({ name: 'HostNotFoundError' }),
    'a plain error': new Error('boom'),
    "an application's five-digit code": createError({ code: '10001' }),
    "a child process's exit status": createError({ status: 255 }),
    "an application's numeric code": createError({ code: 14 }),
  },
};

describe.each(Object.entries(documentedErrors))('%s', (kind, errors) => {
  it.each(Object.entries(errors))('%s', (_, thrown) => {
    expect(classifyFailure(thrown).kind).toBe(kind);
  });
});

it.each([
  ['TypeORM', createError({ name: 'QueryFailedError', driverError: createPgError('25P02') })],
  ['Sequelize', createError({ name: 'SequelizeDatabaseError', parent: createPgError('25P02') })],
  ['Drizzle', createError({ cause: createPgError('25P02') })],
  [
    'Prisma 7',
    createPrismaError('P2039', { driverAdapterError: { cause: { kind: 'postgres', originalCode: '25P02' } } }),
  ],
  [
    'Prisma 6',
    createPrismaError(undefined, undefined, 'QueryError(PostgresError { code: "25P02", message: "aborted" })'),
  ],
])('reports the SQLSTATE through %s', (_, thrown) => {
  expect(classifyFailure(thrown)).toEqual({ kind: 'permanent', code: '25P02' });
});

it('reports the status, code, delay and method that an error shows, and nothing more', () => {
  expect(classifyFailure(createHttpError(500, { 'retry-after': '2' }))).toStrictEqual({
    kind: 'server',
    status: 500,
    retryAfter: 2000,
    method: 'POST',
  });
  expect(classifyFailure(createAwsError('SlowDown', 503))).toStrictEqual({
    kind: 'throttled',
    status: 503,
    code: 'SlowDown',
  });
  expect(classifyFailure(createError({ code: 'ECONNRESET', options: { method: 'put' } })).method).toBe('PUT');
});

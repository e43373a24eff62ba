import { describe, expect, it } from '@jest/globals';
import { InternalServerErrorException } from '@nestjs/common';
import * as fc from 'fast-check';
import { classifyFailure } from '../../lib/classification/classify-failure.js';

const createError = (message, fields = {}) => Object.assign(new Error(message), fields);
const getKind = (error) => classifyFailure(error).kind;
const createRefusedError = () => createError('connect ECONNREFUSED', { code: 'ECONNREFUSED', syscall: 'connect' });

const LOST_MESSAGES = [
  'Connection terminated unexpectedly',
  'terminating connection due to administrator command',
  'Client has encountered a connection error and is not queryable',
  "Can't add new command when connection is in closed state",
  'write CONNECTION_CLOSED 127.0.0.1:5432',
  'connection 1 to 127.0.0.1:27017 closed',
  'Lost connection to MySQL server during query',
  'MySQL server has gone away',
  'socket has unexpectedly been closed',
  'Server sent FIN packet unexpectedly, closing connection.',
  'Channel ended, no reply will be forthcoming',
  'ORA-03113: end-of-file on communication channel',
  'Communications link failure',
  'The client is closed',
  'client disconnecting',
  'other side closed',
  'Premature close',
  'socket hang up',
  'write EPIPE',
];
const TIMEOUT_MESSAGES = ['Query read timeout', 'Operation timed out', 'read ETIMEDOUT', 'context deadline exceeded'];

describe.each([...LOST_MESSAGES, ...TIMEOUT_MESSAGES])('%s', (message) => {
  it('is ambiguous as an error, as a string, in other text and in a Nest exception without a cause', () => {
    const errors = [
      new Error(message),
      message,
      new Error(`Could not save the order: ${message.toUpperCase()} (order 7)`),
      new Error(`insert into orders values ${'(1), '.repeat(5000)} - ${message}`),
      new InternalServerErrorException(message),
    ];
    expect(errors.map(getKind)).toEqual(errors.map(() => 'ambiguous'));
  });

  it('outranks a phrase about an unsent request in the same message', () => {
    expect(getKind(new Error(`values ('connection refused', 'pool timeout') - ${message}`))).toBe('ambiguous');
  });
});

it.each(LOST_MESSAGES)('never classifies "%s" as permanent in an unlisted error of a known driver', (message) => {
  const errors = [
    createError(message, { name: 'MongoNewError' }),
    createError(message, { code: 'ER_NEW_ERROR', errno: 9999, sqlState: 'HY000' }),
    createError(message, { code: '08P01', severity: 'ERROR' }),
    createError(`Invalid invocation:\n${message}`, { name: 'PrismaClientKnownRequestError', code: 'P2999' }),
    createError(`ERR ${message}`, { name: 'ReplyError' }),
    createError(message, { name: 'KafkaJSNonRetriableError', retriable: false }),
    createError(message, { retryable: false }),
    { status: 'error', message },
  ];
  expect(errors.map(getKind)).toEqual(errors.map(() => 'ambiguous'));
});

it.each([
  { name: 'SocketClosedError' },
  { name: 'ConnectionLostException' },
  { name: 'OperationTimedOutError' },
  { code: 'CHANNEL_CLOSED' },
  { code: 'query-timeout' },
  { code: 'deadline-exceeded' },
])('classifies an unlisted error with %j as ambiguous', (fields) => {
  expect(getKind(createError('failed', fields))).toBe('ambiguous');
});

it.each([
  ['KnexTimeoutError', 'Knex: Timeout acquiring a connection. The pool is probably full.'],
  ['TimeoutError', 'ResourceRequest timed out'],
  ['TimeoutError', 'operation timed out for an unknown reason'],
  ['TimeoutError', 'Command timed out after 50ms waiting to be sent'],
  ['Error', 'NJS-040: connection request timeout. Request exceeded "queueTimeout" of 60000'],
  ['Neo4jError', 'Connection acquisition timed out in 700 ms.'],
  ['Error', 'Timed out waiting for a free connection'],
  ['PoolTimeoutError', 'failed'],
])('classifies the pool timeout %s "%s" as transient, also with a timeout as its cause', (name, message) => {
  const cause = createError('timeout', { name: 'TimeoutError' });
  expect([getKind(createError(message, { name })), getKind(createError(message, { name, cause }))]).toEqual([
    'transient',
    'transient',
  ]);
});

it.each(['The account is closed', 'The order was lost', 'Password reset failed', 'The connection string is empty'])(
  'leaves "%s" unknown',
  (message) => expect(getKind(new Error(message))).toBe('unknown'),
);

it("does not classify a recognised error by the user's values in its message", () => {
  const message = "Duplicate entry 'connection lost' for key 'title'";
  const cause = createError(message, { code: 'ER_DUP_ENTRY', errno: 1062, sqlState: '23000' });
  expect([getKind(cause), getKind(new Error(message, { cause }))]).toEqual(['permanent', 'permanent']);
  const query = createError('params: pool timeout', { name: 'DrizzleQueryError', cause: new Error('socket hang up') });
  expect(getKind(query)).toBe('ambiguous');
});

it('classifies a failed ROLLBACK as ambiguous, whatever its cause', () => {
  const fields = { name: 'DrizzleQueryError', cause: createRefusedError() };
  expect(getKind(createError('Failed query', { ...fields, query: 'rollback' }))).toBe('ambiguous');
  expect(getKind(createError('Failed query', { ...fields, query: 'select 1' }))).toBe('transient');
  expect(getKind(new SuppressedError(createRefusedError(), new Error('socket hang up')))).toBe('ambiguous');
});

it('classifies a partial write as ambiguous, whatever its code', () => {
  const createBulkError = (insertedCount) =>
    createError('E11000', { name: 'MongoBulkWriteError', code: 11000, result: { insertedCount } });
  expect([getKind(createBulkError(1)), getKind(createBulkError(0))]).toEqual(['ambiguous', 'permanent']);
  const replies = [1, new Error('OOM command not allowed')];
  expect(getKind(createError('failed', { name: 'MultiErrorReply', replies, errorIndexes: [1] }))).toBe('ambiguous');
});

it('finds a lost connection after arbitrary text', async () => {
  const words = fc.constantFrom('connection', 'timeout', 'pool', ' ', '\n', '_', 'closed', '\ud800', 'x'.repeat(600));
  const property = fc.property(fc.array(words, { maxLength: 40 }), (parts) => {
    expect(getKind(new Error(`${parts.join('')} socket hang up`))).toBe('ambiguous');
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});

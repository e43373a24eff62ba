import { ServiceUnavailableException } from '@nestjs/common';
import { expect, it } from '@jest/globals';
import { RetryConfigError, RetryPolicy } from '../../../lib/index.js';
import { createFailingOperation, createHttpError } from '../../support/failures.js';
import { runTimersAndTrack, useFakeTimers } from '../../support/time.js';

useFakeTimers();

const deferral = Object.assign(new Error('try later'), { code: 'EENVELOPE', responseCode: 451 });

it.each([
  ['500, 503', createHttpError(503), 1],
  ['500,502', createHttpError(503), 4],
  [['429', 'econnreset,503'], createHttpError(503), 1],
  ['5xx', createHttpError(502), 1],
  ['5XX', createHttpError(429), 4],
  ['4xx', deferral, 4],
  [451, deferral, 1],
  ['ServiceUnavailableException', new ServiceUnavailableException(), 1],
])('neverRetryOn %j, as people type it, makes the expected number of calls', async (neverRetryOn, error, calls) => {
  const operation = createFailingOperation(() => error);
  await runTimersAndTrack(new RetryPolicy({ neverRetryOn }).execute(operation));
  expect(operation.callTimes).toHaveLength(calls);
});

async function countAttempts(options, error) {
  const operation = createFailingOperation(() => error);
  await runTimersAndTrack(new RetryPolicy(options).execute(operation));
  return operation.callTimes.length;
}

it.each([
  ...['500 502', '500;502', '500|502', '500/502', '500\n502', '500\t502', ' 500 , 502, ', '[500, 502]', '"500,502"'],
  ...["['500', '502']", '500-502', '500 - 502', '500–502', '500..502', '500 to 502', '429,500-502', '4xx/500/502'],
])('neverRetryOn %j matches 500 and 502, and not 503', async (neverRetryOn) => {
  const attemptCounts: number[] = [];
  for (const status of [500, 502, 503])
    attemptCounts.push(await countAttempts({ neverRetryOn }, createHttpError(status)));
  expect(attemptCounts).toEqual([1, 1, 4]);
});

it.each([
  [{ retryOn: 'transient' }, { code: 'ECONNREFUSED', syscall: 'connect' }, 4],
  [{ retryOn: 'transient' }, { status: 429 }, 1],
  [{ retryOn: 'Transient THROTTLED' }, { status: 429 }, 4],
  [{ retryOn: 'server' }, { status: 500, config: { method: 'post' } }, 1],
  [{ retryOn: 'ambiguous' }, { code: 'ECONNRESET' }, 4],
  [{ neverRetryOn: ['server', 'unknown'] }, { status: 500 }, 1],
  [{ neverRetryOn: ['server', 'unknown'] }, {}, 1],
  [{ neverRetryOn: '50x' }, { status: 502 }, 1],
  [{ neverRetryOn: 'econnrefused enotfound' }, { code: 'ENOTFOUND' }, 1],
  [{ neverRetryOn: '40001 40P01' }, { code: '40P01' }, 1],
  [{ neverRetryOn: 'auth/user-disabled ORA-00060' }, { code: 'auth/user-disabled' }, 1],
  [{ neverRetryOn: '-32603' }, { code: -32603 }, 1],
])('%j with the error fields %j makes %i attempts', async (options, fields, expected) => {
  expect(await countAttempts(options, Object.assign(new Error('failed'), fields))).toBe(expected);
});

it.each([
  ...['', ' , ', '[]', '599-500', '500-', '500-999', '5xxx', '6xx', '5**', '>=500', '!404', '500.502', '/timeout/i'],
  ...['connection refused', 'Too Many Requests', '500 or 502', 'throtled', 'A'.repeat(201), '500,'.repeat(2000)],
])('rejects text that can match nothing (%#)', (text) => {
  expect(() => new RetryPolicy({ retryOn: text })).toThrow(RetryConfigError);
  expect(() => new RetryPolicy({ neverRetryOn: [503, text] })).toThrow(/neverRetryOn is .*a failure kind/);
});

import { expect, it } from '@jest/globals';
import { isAbortedTransaction } from '../../lib/classification/aborted-transaction.js';
import { classifyFailure } from '../../lib/classification/classify-failure.js';
import { isTimeoutFailure } from '../../lib/classification/timeout.js';

it.each([
  [{ status: 504 }, true],
  [{ code: 'ETIMEDOUT' }, true],
  [{ name: 'TimeoutError' }, true],
  [{ code: 4, details: '', message: '4 DEADLINE_EXCEEDED' }, true],
  [{ code: 'ETIMEDOUT', syscall: 'connect' }, false],
  [{ code: 'ECONNRESET' }, false],
])('isTimeoutFailure(%j) is %p', (error, expected) => {
  expect(isTimeoutFailure(error, classifyFailure(error))).toBe(expected);
});

it.each([
  ['25P02', true],
  ['40001', false],
])('isAbortedTransaction for SQLSTATE %s is %p', (code, expected) => {
  expect(isAbortedTransaction(classifyFailure({ cause: { code, severity: 'ERROR' } }))).toBe(expected);
});

import { runInNewContext } from 'node:vm';
import { describe, expect, it, jest } from '@jest/globals';
import { BadRequestException, InternalServerErrorException } from '@nestjs/common';
import * as fc from 'fast-check';
import { getErrorChain } from '../../lib/classification/error-chain.js';
import { classifyFailure } from '../../lib/classification/classify-failure.js';
import { FAILURE_KINDS } from '../../lib/classification/failure.js';
import { markFailure } from '../../lib/classification/mark-failure.js';
import { errorShapes } from '../fixtures/error-shapes.js';

const createRefusedError = () => Object.assign(new Error('refused'), { code: 'ECONNREFUSED', syscall: 'connect' });
const createResetError = (method?) => Object.assign(new Error('reset'), { code: 'ECONNRESET', config: { method } });
const getKind = (error) => classifyFailure(error).kind;

describe('causes', () => {
  it('lets the outer error decide, unless a 5xx hides an unknown outcome', () => {
    expect(getKind(new BadRequestException('no', { cause: createResetError() }))).toBe('permanent');
    expect(getKind(new InternalServerErrorException('no', { cause: createRefusedError() }))).toBe('server');
    expect(getKind(new InternalServerErrorException('no', { cause: createResetError() }))).toBe('ambiguous');
  });

  it("shows the method of a wrapped request's failure", () => {
    const cause = { response: { status: 500 }, config: { method: 'post' } };
    expect(classifyFailure(new InternalServerErrorException('no', { cause }))).toMatchObject({
      kind: 'server',
      method: 'POST',
    });
  });

  it('uses the least safe member of an aggregate', () => {
    expect(getKind(new AggregateError([createRefusedError(), createResetError(), createRefusedError()]))).toBe(
      'ambiguous',
    );
    expect(classifyFailure(new AggregateError([createResetError('get'), createResetError('post')])).method).toBe(
      'POST',
    );
    expect(classifyFailure(new AggregateError([createResetError('get'), createResetError()])).method).toBeUndefined();
  });

  it('lists each error of a chain once, outermost first', () => {
    const [driverError, member] = [createRefusedError(), createResetError()];
    const cause = { driverError, errors: [member, 'text'] };
    const error = new Error('outer', { cause });
    member.cause = error;
    expect(getErrorChain(error)).toEqual([error, cause, member, driverError]);
    expect(getErrorChain(undefined)).toEqual([undefined]);
  });
});

describe('markFailure', () => {
  it('decides the kind of a frozen error, and keeps what its shape shows', () => {
    const error = Object.freeze({ code: 'E_BUSY', response: { status: 400, headers: { 'retry-after': '3' } } });
    expect(markFailure(error, 'throttled')).toBe(error);
    expect(classifyFailure(error)).toEqual({ kind: 'throttled', status: 400, code: 'E_BUSY', retryAfter: 3000 });
  });

  it.each([
    [250, 250],
    [0, 0],
    ['250', 250],
    [' 2 S ', 2000],
    ['soon', undefined],
    ['', undefined],
    [-1, undefined],
    [NaN, undefined],
  ])('reads retryAfter %p as %p', (retryAfter, expected) => {
    expect(classifyFailure(markFailure(new Error(), 'throttled', { retryAfter })).retryAfter).toBe(expected);
  });

  it('counts on a cause, except under a wrapper that forbids a retry', () => {
    const cause = markFailure(createResetError(), 'transient');
    expect(getKind(new Error('outer', { cause }))).toBe('transient');
    expect(getKind(new InternalServerErrorException('no', { cause }))).toBe('transient');
    expect(getKind(new BadRequestException('no', { cause }))).toBe('permanent');
  });

  it('does not take the method of a marked timeout from its cause', () => {
    expect(
      classifyFailure(markFailure(new Error('late', { cause: createResetError('get') }), 'ambiguous')).method,
    ).toBeUndefined();
  });

  it('rejects an unknown kind, and never drops a mark that forbids a retry', () => {
    expect(() => markFailure(new Error(), 'fatal' as any)).toThrow('unknown kind "fatal"');
    expect(() => markFailure('text', 'ambiguous')).toThrow('only an object');
    expect(markFailure('text', 'transient')).toBe('text');
  });
});

describe('unusual values', () => {
  const throwError = () => {
    throw new Error('getter');
  };
  const revoked = Proxy.revocable({}, {});
  revoked.revoke();
  const unreadableValues = [
    revoked.proxy,
    new Proxy({}, { get: throwError, has: throwError, ownKeys: throwError }),
    Object.create(null),
    Symbol(),
    10n,
  ];
  const createInfiniteChain = () => ({
    get cause() {
      return createInfiniteChain();
    },
  });

  it('classifies them as unknown', () => {
    const values = [
      undefined,
      null,
      'text',
      42,
      throwError,
      createInfiniteChain(),
      { errors: new Array(2 ** 32 - 1) },
      new Error('x'.repeat(1e7)),
      ...unreadableValues,
    ];
    expect(new Set(values.map(getKind))).toEqual(new Set(['unknown']));
    expect(getErrorChain(createInfiniteChain())).toHaveLength(1000);
  });

  it('reads an error from another realm', () => {
    expect(getKind(runInNewContext('new TypeError("bug")'))).toBe('permanent');
  });

  it('reads past a throwing getter, and never reads the stack', () => {
    const stack = jest.fn();
    const error = Object.defineProperties(createResetError(), {
      response: { get: throwError },
      cause: { get: throwError },
      stack: { get: stack },
    });
    expect(getKind(error)).toBe('ambiguous');
    expect(stack).not.toHaveBeenCalled();
  });

  it('gives a kind for a real shape with any one field replaced by anything', async () => {
    const shapes = errorShapes.map(({ error }) => error).filter((error) => typeof error === 'object');
    const keys = [...new Set(shapes.flatMap((shape) => Object.keys(shape)))];
    const value = fc.oneof(
      fc.anything(),
      fc.nat(unreadableValues.length - 1).map((index) => () => unreadableValues[index]),
    );
    const property = fc.property(
      fc.constantFrom(...shapes),
      fc.constantFrom(...keys),
      value,
      (shape, key, replacement) => {
        const field =
          typeof replacement === 'function' ? { get: replacement as () => unknown } : { value: replacement };
        expect(FAILURE_KINDS).toContain(getKind(Object.create(shape, { [key]: field })));
      },
    );
    await fc.assert(property, { seed: 1, numRuns: 5000 });
  });
});

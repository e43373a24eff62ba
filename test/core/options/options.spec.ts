import { describe, expect, it } from '@jest/globals';
import * as fc from 'fast-check';
import { backoffRetry, getGiveUpInfo, RetryConfigError, RetryPolicy, RetryPresets } from '../../../lib/index.js';
import {
  createFailingOperation,
  createFailure,
  createFlakyOperation,
  createHttpError,
} from '../../support/failures.js';
import { getResolvedPolicy } from '../../support/internals.js';
import { useEvents } from '../../support/logs.js';
import { runTimersAndTrack, useFakeTimers } from '../../support/time.js';

useFakeTimers();
const events = useEvents();

const getOptions = (policy) => getResolvedPolicy(policy).options;
const resolveOptions = (options) => getOptions(new RetryPolicy(options));

describe('option coercion', () => {
  it.each([
    ['maxAttempts', ' 5 ', 5],
    ['maxAttempts', 'Infinity', Infinity],
    ['maxAttempts', undefined, 4],
    ['initialDelay', 0, 0],
    ['initialDelay', '0', 0],
    ['initialDelay', '250', 250],
    ['initialDelay', ' 1.5 S ', 1500],
    ['maxDelay', '2 minutes', 120_000],
    ['maxRetryAfter', 0, 0],
    ['resetAttemptsAfter', 0, 0],
    ['attemptTimeout', 'infinity', Infinity],
    ['multiplier', '1.5', 1.5],
    ['jitter', ' FULL ', 'full'],
    ['jitter', { add: '1s' }, { add: 1000 }],
    ['idempotent', 'false', false],
    ['idempotent', ' TRUE', true],
    ['priority', 'Background', 'background'],
    ['budget', 'false', false],
    ['budget', { burst: '3', ratio: undefined }, { ratio: 0.1, burst: 3, maxWait: 10_000, strict: false }],
    ['circuitBreaker', true, { failureRate: 0.5, minCalls: 20, window: 10_000, openFor: 10_000 }],
    ['circuitBreaker', { failureRate: '1' }, { failureRate: 1, minCalls: 20, window: 10_000, openFor: 10_000 }],
    ['concurrency', 'true', { limit: 10, queue: 10_000, maxWait: 60_000, releaseOn: 'end' }],
    ['concurrency', '1', { limit: 1, queue: 10_000, maxWait: 60_000, releaseOn: 'end' }],
    ['concurrency', { limit: 2, queue: 0 }, { limit: 2, queue: 0, maxWait: 60_000, releaseOn: 'end' }],
  ])('parses %s: %j as %j', (key, input, expected) => {
    expect(resolveOptions({ [key]: input })[key]).toEqual(expected);
  });
});

describe('invalid options', () => {
  const NUMERIC_OPTIONS = ['maxAttempts', 'initialDelay', 'multiplier', 'maxDelay', 'maxRetryAfter', 'attemptTimeout'];
  it.each([...NUMERIC_OPTIONS, 'totalTimeout', 'resetAttemptsAfter', 'concurrency'])(
    'rejects invalid values of %s, and names the option',
    (key) => {
      for (const value of [null, NaN, -1, '-1', '', ' ', 'soon', '1,5', [], () => 1]) {
        const createPolicy = () => new RetryPolicy({ name: 'mail', [key]: value });
        expect(createPolicy).toThrow(RetryConfigError);
        expect(createPolicy).toThrow(new RegExp(`^Retry policy "mail": ${key}\\S* is .+\\. Use .+`));
      }
    },
  );

  it.each([
    [{ maxAttempts: 0 }, /maxAttempts is 0.*the first call counts/],
    [{ maxAttempts: 2.5 }, /whole number/],
    [{ multiplier: 0.5 }, /a number from 1/],
    [{ attemptTimeout: 0 }, /Infinity for none/],
    [{ maxDelay: '30d' }, /24 days/],
    [{ maxDelay: Infinity }, /24 days/],
    [{ attemptTimeout: '30d' }, /24 days/],
    [{ totalTimeout: '30d' }, /24 days/],
    [{ circuitBreaker: { openFor: '30d' } }, /circuitBreaker\.openFor.*24 days/],
    [{ circuitBreaker: { failureRate: 50 } }, /up to 1/],
    [{ circuitBreaker: { failureRate: 0 } }, /above 0/],
    [{ initialDelay: '2s', maxDelay: '1s' }, /initialDelay \(2000 ms\) is above maxDelay \(1000 ms\)/],
    [{ retries: 3 }, /unknown option 'retries'.*maxAttempts/],
    [{ budget: { rate: 1 } }, /unknown option 'budget\.rate'.*ratio/],
    [{ jitter: true }, /'proportional'.*add/],
    [{ retryOn: [{}] }, /an error class, a code/],
    [{ retryOn: [undefined] }, /an error class, a code/],
    [{ retryOn: async () => false }, /not async/],
    [{ retryOnResult: async () => false }, /not async/],
    [{ fallback: 'value' }, /a function/],
    ['mail', /expected an object of options/],
  ])('rejects %j', (options, message) => {
    expect(() => new RetryPolicy(options as any)).toThrow(message);
  });

  it('omits the nested properties of an invalid value from the message', () => {
    const config: any = { database: { password: 'SECRET' } };
    expect(() => new RetryPolicy({ maxDelay: config })).toThrow('maxDelay is { database: [Object] }.');
  });

  it('uses the class name for a policy without a name', () => {
    class PaymentsPolicy extends RetryPolicy {}
    expect(() => new PaymentsPolicy({ maxAttempts: 'many' })).toThrow(/^PaymentsPolicy: maxAttempts/);
    expect(getOptions(new PaymentsPolicy()).name).toBe('PaymentsPolicy');
  });

  it('rejects an initialDelay above the inherited maxDelay before any attempt', async () => {
    const operation = createFailingOperation();
    await expect(new RetryPolicy({ initialDelay: '1m' }).execute(operation)).rejects.toThrow('above maxDelay');
    expect(operation.callTimes).toEqual([]);
    expect(() => backoffRetry({ initialDelay: '1m' })).toThrow('above maxDelay');
  });

  it.each(['budget', 'adaptiveThrottle', 'circuitBreaker', 'concurrency', 'shareRetryAfter'])(
    'rejects %s in with() and backoffRetry, which own no state',
    (key) => {
      expect(() => new RetryPolicy().with({ [key]: true })).toThrow(`${key} cannot be overridden at a call site`);
      expect(() => backoffRetry({ [key]: true })).toThrow(`${key} needs state`);
    },
  );

  it('parses any value to a valid option or throws RetryConfigError', async () => {
    const keys = Object.keys(resolveOptions({}));
    const value = fc.oneof(fc.anything(), fc.double(), fc.stringMatching(/^ ?-?\d{1,12}(\.\d)? ?(ms|s|m|h|d|y)?$/));
    const getLeafValues = (item) =>
      item && typeof item === 'object' ? Object.values(item).flatMap(getLeafValues) : [item];
    await fc.assert(
      fc.property(fc.constantFrom(...keys), value, (key, input) => {
        let resolved;
        try {
          resolved = resolveOptions({ [key]: input });
        } catch (error) {
          return error instanceof RetryConfigError;
        }
        return getLeafValues(resolved).every((item) => typeof item !== 'number' || item >= 0);
      }),
      { seed: 1, numRuns: 3000 },
    );
  });
});

describe('with()', () => {
  it('overrides the given options, inherits the others, and does not modify the original policy', () => {
    const base = new RetryPolicy({ name: 'db', maxAttempts: 7, initialDelay: 100 });
    const derived = base.with({ initialDelay: 0, maxAttempts: undefined }).with({ idempotent: true });
    expect(getOptions(derived)).toMatchObject({ name: 'db', maxAttempts: 7, initialDelay: 0, idempotent: true });
    expect(getOptions(base)).toMatchObject({ initialDelay: 100, idempotent: false });
  });

  it('shares state with the original policy', async () => {
    const base = new RetryPolicy({ maxAttempts: 1, circuitBreaker: { minCalls: 1 } });
    await runTimersAndTrack(base.with({ idempotent: true }).execute(createFailingOperation()));
    expect((await runTimersAndTrack(base.execute(createFlakyOperation(0)))).error).toMatchObject({
      reason: 'circuit-open',
    });
  });
});

describe('presets', () => {
  it('interactive gives up within 450 ms', async () => {
    const operation = createFailingOperation();
    expect(
      (await runTimersAndTrack(new RetryPolicy(RetryPresets.interactive).execute(operation))).at,
    ).toBeLessThanOrEqual(450);
    expect(operation.callTimes).toHaveLength(3);
  });

  it('background retries for more than 60 s', async () => {
    expect(
      (await runTimersAndTrack(new RetryPolicy(RetryPresets.background).execute(createFailingOperation()))).at,
    ).toBeGreaterThan(60_000);
  });

  it('startup succeeds after a 60 s outage, and gives up at its totalTimeout', async () => {
    const policy = new RetryPolicy(RetryPresets.startup);
    const connected = await runTimersAndTrack(
      policy.execute(() => (performance.now() < 60_000 ? createFailingOperation()() : 'up')),
    );
    expect(connected.value).toBe('up');
    expect(connected.at).toBeLessThanOrEqual(65_000);
    expect(getGiveUpInfo((await runTimersAndTrack(policy.execute(createFailingOperation()))).error)?.reason).toBe(
      'total-timeout',
    );
  });
});

describe('retryOn and neverRetryOn', () => {
  class BusyError extends Error {
    constructor(readonly seconds: number) {
      super('busy');
    }
  }
  class VeryBusyError extends BusyError {}
  class NotAnError {}
  function LegacyError() {}
  LegacyError.prototype = Object.create(Error.prototype);
  const createCodedError = (code) => Object.assign(new Error('coded'), { code });
  const countAttempts = async (policy, error) => {
    const operation = createFailingOperation(() => error);
    await runTimersAndTrack(policy.execute(operation));
    return operation.callTimes.length;
  };

  it.each([
    [BusyError, new VeryBusyError(1)],
    [BusyError, new Error('wrapper', { cause: new BusyError(1) })],
    [NotAnError, new NotAnError()],
    [LegacyError, new LegacyError()],
    ['E_BUSY', createCodedError('E_BUSY')],
    [' e_busy ', new Error('wrapper', { cause: createCodedError('E_BUSY') })],
    ['E_BUSY', Object.assign(createCodedError('ECONNREFUSED'), { cause: createCodedError('E_BUSY') })],
    [401, createHttpError(401)],
    ['401', createHttpError(401)],
    [[409, 'E_BUSY'], createCodedError('E_BUSY')],
    [(error) => error.message === 'coded', createCodedError('x')],
    [(error) => error.class === 'busy', { class: 'busy' }],
  ])('%p matches %p and no other error', async (matcher: any, error) => {
    const other = createFailure('transient');
    const retryOnPolicy = new RetryPolicy({ retryOn: matcher });
    expect([await countAttempts(retryOnPolicy, error), await countAttempts(retryOnPolicy, other)]).toEqual([4, 1]);
    expect(getGiveUpInfo(other)?.reason).toBe('retry-on');
    const neverRetryOnPolicy = new RetryPolicy({ retryOn: () => true, neverRetryOn: matcher });
    expect([await countAttempts(neverRetryOnPolicy, error), await countAttempts(neverRetryOnPolicy, other)]).toEqual([
      1, 4,
    ]);
    expect(getGiveUpInfo(error)?.reason).toBe('never-retry-on');
  });

  it('passes the default decision to a predicate, which can extend it', async () => {
    const contexts: unknown[] = [];
    const retryOn = (error, context) => (contexts.push(context), context.retryable || error.response?.status === 401);
    const errors = [createHttpError(401), createFailure('transient'), createFailure('ambiguous')];
    await runTimersAndTrack(
      new RetryPolicy({ retryOn }).execute(createFailingOperation((attempt) => errors[attempt - 1])),
    );
    expect(contexts).toEqual([
      { kind: 'permanent', retryable: false, attempt: 1 },
      { kind: 'transient', retryable: true, attempt: 2 },
      { kind: 'ambiguous', retryable: false, attempt: 3 },
    ]);
  });

  it('merges neverRetryOn across levels, and replaces retryOn', async () => {
    const policy = new RetryPolicy({ neverRetryOn: 'A', retryOn: 'D' }).with({
      neverRetryOn: 'B',
      retryOn: ['A', 'B', 'C'],
    });
    const counts: number[] = [];
    for (const code of 'ABCD') counts.push(await countAttempts(policy, createCodedError(code)));
    expect(counts).toEqual([1, 1, 4, 1]);
  });

  describe.each(['retryOn', 'neverRetryOn'])('a faulty %s predicate', (option) => {
    it.each([
      ['throws', (error) => error.missing.property],
      ['returns a promise', () => Promise.resolve(false)],
      ['returns a rejection', () => Promise.reject(new Error('late'))],
    ])(
      "that %s is reported as a hook error, and the call rejects with the attempt's error",
      async (_behavior, predicate) => {
        const error = new Error('real');
        const result = await runTimersAndTrack(
          new RetryPolicy({ [option]: predicate }).execute(createFailingOperation(() => error)),
        );
        expect(result.error).toBe(error);
        expect(result.at).toBe(0);
        expect(events('fault')).toMatchObject([{ source: option }]);
      },
    );
  });

  it('does not match a thrown undefined with the code "undefined"', async () => {
    expect(await countAttempts(new RetryPolicy({ neverRetryOn: 'undefined' }), undefined)).toBe(4);
  });

  it('rethrows an error whose code getter throws', async () => {
    const throwingGetterError = Object.defineProperty(new Error('hostile'), 'code', { get: () => JSON.parse('{') });
    expect(
      (
        await runTimersAndTrack(
          new RetryPolicy({ retryOn: 'A' }).execute(createFailingOperation(() => throwingGetterError)),
        )
      ).error,
    ).toBe(throwingGetterError);
  });
});

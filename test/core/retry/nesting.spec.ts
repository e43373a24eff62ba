import { describe, expect, it } from '@jest/globals';
import { CallRejectedError, getGiveUpInfo, RetryPolicy } from '../../../lib/index.js';
import { ENTRY_POINTS } from '../../support/entry-points.js';
import { createFailingOperation, createFailure, createFlakyOperation, neverSettle } from '../../support/failures.js';
import { advanceTime, runTimersAndTrack, sleep, trackPromise, useFakeTimers } from '../../support/time.js';

useFakeTimers();

const createPolicy = (options = {}) => new RetryPolicy({ jitter: 'none', ...options });

describe.each(ENTRY_POINTS)('through %s', (_name, call) => {
  /** Nests one call for each of `policies`, outermost first, and returns how often the operation ran. */
  async function countNestedAttempts(policies, createError?) {
    const operation = createFailingOperation(createError);
    await runTimersAndTrack(policies.reduceRight((inner, policy) => () => call(policy, inner), operation)());
    return operation.callTimes.length;
  }

  it.each([
    ['errors', () => new Error('boom')],
    ['thrown text', () => 'boom'],
    ['plain objects', () => ({ message: 'boom' })],
  ])('makes 4 attempts in total through three nested policies, for %s', async (_description, createError) => {
    expect(await countNestedAttempts([createPolicy(), createPolicy(), createPolicy()], createError)).toBe(4);
  });

  it('makes 4 attempts when all levels use the same policy', async () => {
    const policy = createPolicy();
    expect(await countNestedAttempts([policy, policy, policy])).toBe(4);
  });

  it('makes 4 attempts when the middle policy does not match the error or has maxAttempts 1', async () => {
    expect(await countNestedAttempts([createPolicy(), createPolicy({ retryOn: 'OTHER' }), createPolicy()])).toBe(4);
    expect(await countNestedAttempts([createPolicy(), createPolicy({ maxAttempts: 1 }), createPolicy()])).toBe(4);
  });

  it('detects an inner give-up in the cause of a wrapping error', async () => {
    const operation = createFailingOperation();
    const callAndWrapError = () =>
      call(createPolicy(), operation).catch((cause) => Promise.reject(new Error('wrapper', { cause })));
    const { error } = await runTimersAndTrack(call(createPolicy({ name: 'outer' }), callAndWrapError));
    expect(operation.callTimes).toHaveLength(4);
    expect(getGiveUpInfo(error)).toMatchObject({ policy: 'outer', reason: 'nested', attempts: 1 });
  });

  it('retries in the outer policy when the inner one did not retry', async () => {
    expect(
      await countNestedAttempts([createPolicy({ idempotent: true }), createPolicy()], () => createFailure('ambiguous')),
    ).toBe(4);
    expect(await countNestedAttempts([createPolicy(), createPolicy({ neverRetryOn: Error })])).toBe(4);
    expect(await countNestedAttempts([createPolicy(), createPolicy({ maxAttempts: 1 })])).toBe(4);
  });

  it('multiplies attempts only with retryNested', async () => {
    expect(
      await countNestedAttempts([createPolicy(), createPolicy({ retryNested: true, maxAttempts: 2 }), createPolicy()]),
    ).toBe(8);
  });

  it('retries an error object that an earlier call gave up on', async () => {
    const error = new Error('reused');
    expect(await countNestedAttempts([createPolicy(), createPolicy()], () => error)).toBe(4);
    expect(await countNestedAttempts([createPolicy()], () => error)).toBe(4);
  });

  it('retries an error object that an unrelated concurrent call gave up on', async () => {
    const error = new Error('shared');
    const slow = createFailingOperation(() => error);
    trackPromise(
      call(
        createPolicy({ maxAttempts: 2 }),
        createFailingOperation(() => error),
      ),
    );
    await runTimersAndTrack(call(createPolicy(), () => sleep(1000).then(slow)));
    expect(slow.callTimes).toHaveLength(4);
  });

  it.each([
    ['a transient error', createFailure('transient'), 4],
    ['an unknown error', new Error('own'), 1],
    ['text', 'own', 1],
  ])('after catching an inner give-up and throwing %s (%s), makes %d attempts', async (_description, own, expected) => {
    const operation = createFailingOperation(() => own);
    await runTimersAndTrack(
      call(createPolicy(), () => call(createPolicy(), createFailingOperation()).catch(operation)),
    );
    expect(operation.callTimes).toHaveLength(expected);
  });

  it('does not retry an inner CallRejectedError, or count it as a failure of the outer dependency', async () => {
    const inner = createPolicy({ maxAttempts: 1, concurrency: { limit: 1, queue: 0 } });
    const outer = createPolicy({ circuitBreaker: { minCalls: 1 } });
    trackPromise(inner.execute(neverSettle));
    const result = await runTimersAndTrack(call(outer, () => inner.execute(createFlakyOperation(0))));
    expect(result.error).toBeInstanceOf(CallRejectedError);
    expect(result.at).toBe(0);
    expect((await runTimersAndTrack(call(outer, createFlakyOperation(0)))).value).toBe('ok');
  });
});

it('stops inner retries at the outer totalTimeout when attempt.signal is passed to the inner call', async () => {
  const operation = createFailingOperation();
  trackPromise(
    createPolicy({ totalTimeout: 700 }).execute(({ signal }) => createPolicy().execute(operation, { signal })),
  );
  await advanceTime(60_000);
  expect(operation.callTimes).toEqual([0, 500]);
});

import { describe, expect, it, jest } from '@jest/globals';
import { NEVER } from 'rxjs';
import { backoffRetry } from '../../../lib/index.js';
import { ENTRY_POINTS } from '../../support/entry-points.js';
import { createFailingOperation, createFlakyOperation, createHttpError, neverSettle } from '../../support/failures.js';
import { setRandom } from '../../support/internals.js';
import { useEvents } from '../../support/logs.js';
import { advanceTime, trackObservable, trackPromise, useFakeTimers, useSeededJitter } from '../../support/time.js';
import {
  createPolicyWithBreaker,
  getResultReason,
  createSequentialCaller,
  createSlowOperation,
  createArray,
} from './support.js';

useFakeTimers();
useSeededJitter();
const events = useEvents();

const getStateChanges = () => events('breaker').map(({ state }) => state);

describe.each(ENTRY_POINTS)("the circuit breaker's probe, through %s", (_name, call) => {
  const { tryOnce, repeat } = createSequentialCaller(call);

  /** Returns a policy whose circuit opened exactly `openFor` (10 s) ago, so that the next call is the probe. */
  async function createPolicyReadyToProbe(options = {}) {
    setRandom(() => 0);
    const policy = createPolicyWithBreaker({ minCalls: 2 }, options);
    await repeat(2, policy, createFailingOperation());
    await advanceTime(10_000);
    return policy;
  }

  it('is the only admitted call, and closes the circuit when it succeeds', async () => {
    const policy = await createPolicyReadyToProbe();
    const [probe, other] = createArray(2, () => trackPromise(call(policy, createSlowOperation(100))));
    await advanceTime(100);
    expect([probe, other].map(getResultReason)).toEqual(['ok', 'circuit-open']);
    expect(other.error.retryAfter).toBeUndefined();
    expect(getStateChanges()).toEqual(['open', 'half-open', 'closed']);
  });

  it('resets the failure window when it succeeds', async () => {
    const policy = createPolicyWithBreaker({ minCalls: 2, openFor: 100 });
    await repeat(2, policy, createFailingOperation());
    await advanceTime(125);
    await tryOnce(policy);
    await tryOnce(policy, createFailingOperation());
    expect(getStateChanges()).toEqual(['open', 'half-open', 'closed']);
  });

  it('closes the circuit when it gets a 404', async () => {
    await tryOnce(await createPolicyReadyToProbe(), () => Promise.reject(createHttpError(404)));
    expect(getStateChanges().at(-1)).toBe('closed');
  });

  it.each([
    ['fails after the window has emptied', {}, createSlowOperation(100, createFailingOperation())],
    ['times out', { attemptTimeout: 100 }, neverSettle],
  ])('reopens the circuit when it %s', async (_behavior, options, operation) => {
    const policy = await createPolicyReadyToProbe(options);
    trackPromise(call(policy, operation));
    await advanceTime(10_099);
    expect(await tryOnce(policy)).toBe('circuit-open');
    await advanceTime(1);
    expect(await tryOnce(policy)).toBe('ok');
    expect(getStateChanges()).toEqual(['open', 'half-open', 'open', 'half-open', 'closed']);
  });

  it('is replaced by another probe if it has not settled after openFor', async () => {
    const policy = await createPolicyReadyToProbe();
    await tryOnce(policy, neverSettle);
    expect(jest.getTimerCount()).toBe(0);
    await advanceTime(9999);
    expect(await tryOnce(policy)).toBe('circuit-open');
    await advanceTime(1);
    expect(await tryOnce(policy)).toBe('ok');
    expect(getStateChanges()).toEqual(['open', 'half-open', 'closed']);
  });

  it('closes the circuit even if it takes longer than openFor', async () => {
    const policy = await createPolicyReadyToProbe();
    trackPromise(call(policy, createSlowOperation(15_000)));
    await advanceTime(10_000);
    await tryOnce(policy, neverSettle);
    await advanceTime(5000);
    expect(getStateChanges().at(-1)).toBe('closed');
  });

  it.each([
    ['failed', createFailingOperation(), 0],
    ['closed the circuit, which opened again', createFlakyOperation(0), 2],
  ])('is ignored after a later probe has %s', async (_behavior, laterProbe, failures) => {
    const policy = await createPolicyReadyToProbe();
    trackPromise(call(policy, createSlowOperation(15_000)));
    await advanceTime(10_000);
    await tryOnce(policy, laterProbe);
    await repeat(failures, policy, createFailingOperation());
    await advanceTime(5000);
    expect(getStateChanges().at(-1)).toBe('open');
  });

  it('releases its permit immediately when it is aborted', async () => {
    const policy = await createPolicyReadyToProbe();
    const controller = new AbortController();
    trackPromise(call(policy, neverSettle, controller.signal));
    controller.abort();
    expect(await tryOnce(policy)).toBe('ok');
  });

  it('does not release the permit of a later probe', async () => {
    const policy = await createPolicyReadyToProbe();
    const controller = new AbortController();
    trackPromise(call(policy, neverSettle, controller.signal));
    await advanceTime(10_000);
    await tryOnce(policy, neverSettle);
    controller.abort();
    expect(await tryOnce(policy)).toBe('circuit-open');
  });

  it('releases its permit immediately when it is unsubscribed', async () => {
    const policy = await createPolicyReadyToProbe();
    trackObservable(NEVER.pipe(backoffRetry(policy))).subscription.unsubscribe();
    expect(await tryOnce(policy)).toBe('ok');
  });

  it('releases its permit immediately when retryOnResult rejects its result', async () => {
    const policy = await createPolicyReadyToProbe({ retryOnResult: (value) => value === 'not yet' });
    await tryOnce(policy, () => 'not yet');
    expect(await tryOnce(policy)).toBe('ok');
  });

  it('keeps its permit while it waits in the concurrency queue', async () => {
    setRandom(() => 0);
    const policy = createPolicyWithBreaker({ minCalls: 1 }, { concurrency: { limit: 1, maxWait: '15s' } });
    trackPromise(policy.with({ attemptTimeout: 1 }).execute(createSlowOperation(11_000)));
    await advanceTime(10_001);
    const probe = trackPromise(call(policy, createFlakyOperation(0)));
    await advanceTime(999);
    expect(probe).toMatchObject({ value: 'ok', at: 11_000 });
    expect(getStateChanges()).toEqual(['open', 'half-open', 'closed']);
  });
});

import { describe, expect, it, jest } from '@jest/globals';
import { Attempt } from '../../../lib/core/execution/attempt.js';
import { Call } from '../../../lib/core/execution/call.js';
import { PromiseDriver } from '../../../lib/core/execution/promise-driver.js';
import { getGiveUpInfo } from '../../../lib/index.js';
import { createFailingOperation, createFailure, createFlakyOperation, neverSettle } from '../../support/failures.js';
import { getResolvedPolicy, getStats } from '../../support/internals.js';
import { startApplicationWithPolicy } from '../../support/policies.js';
import { advanceTime, trackPromise, useFakeTimers } from '../../support/time.js';
import { createPolicy, getResultReason } from '../limiters/support.js';

// The contract between `Call` and a driver that stores its delays, as the BullMQ driver does, without a queue.

useFakeTimers();

const OPTIONS = { maxAttempts: 4, initialDelay: 100, jitter: 'none' };
const previousError = new Error('previous');

/** Resumes a call at its second attempt. `deferrals` lists the arguments of `deferCall`. */
async function resumeCall(policy, operation, { progress = {}, interruption, driverMembers }: any = {}) {
  const resolved = getResolvedPolicy(policy);
  const deferrals: any[] = [];
  const deferCall = (cause) => deferrals.push(cause);
  const driver = Object.assign(new PromiseDriver({ operation, signal: undefined }), { deferCall }, driverMembers);
  const call = new Call(resolved, resolved.state.getPartition(undefined), driver);
  const defaults = { nextAttempt: new Attempt(new Attempt()), previousDelay: 100, elapsedMs: 0, error: previousError };
  const result = trackPromise(driver.run(() => call.resume({ ...defaults, ...progress }, interruption)));
  await advanceTime(0);
  return { result, deferrals };
}

describe('a resumed call', () => {
  it.each([
    [previousError, [[{ error: previousError, attempt: 1, args: [] }]]],
    [undefined, []],
  ])('runs its next attempt, and beforeRetry only after an error (%p)', async (error, expectedHookCalls) => {
    const beforeRetry = jest.fn();
    const policy = createPolicy({ ...OPTIONS, beforeRetry });
    const { result } = await resumeCall(policy, ({ number }) => number, { progress: { error } });
    expect([result.value, beforeRetry.mock.calls]).toEqual([2, expectedHookCalls]);
  });

  it('gives the driver the next delay, and keeps no timer and no open call', async () => {
    const [policy, error] = [createPolicy({ ...OPTIONS, totalTimeout: 1000 }), createFailure('transient')];
    const { deferrals } = await resumeCall(policy, () => Promise.reject(error));
    expect([deferrals, jest.getTimerCount(), getStats(policy).openCalls]).toEqual([[{ error, delayMs: 200 }], 0, 0]);
  });

  it('counts the time of earlier runs against totalTimeout', async () => {
    const policy = createPolicy({ ...OPTIONS, totalTimeout: 1000 });
    const { result } = await resumeCall(policy, createFailingOperation(), { progress: { elapsedMs: 800 } });
    expect(getResultReason(result)).toBe('total-timeout');
  });

  it('treats an interruption error as the failure of its next attempt', async () => {
    const [operation, interruption] = [createFlakyOperation(0), createFailure('ambiguous')];
    const { result } = await resumeCall(createPolicy(OPTIONS), operation, { interruption });
    expect(getGiveUpInfo(result.error)).toMatchObject({ reason: 'not-idempotent', attempts: 2 });
    expect(operation.callTimes).toEqual([]);
  });

  it('gives the driver a rejection, reports it, and is no longer open', async () => {
    const { policy, retry } = await startApplicationWithPolicy(OPTIONS);
    const [interruption, events] = [{ reason: 'outage' }, [] as unknown[]];
    retry.events$.subscribe((event) => events.push(event));
    const { deferrals } = await resumeCall(policy, neverSettle, { interruption });
    expect([deferrals, getStats(policy).openCalls]).toEqual([[interruption], 0]);
    expect(events).toEqual([{ type: 'refusal', policy: 'mail', reason: 'outage' }]);
  });

  it('gives up with the previous error if a directive has lowered maxAttempts', async () => {
    const { policy, control } = await startApplicationWithPolicy(OPTIONS);
    control.apply({ maxAttempts: 1, ttl: 1000 });
    const { result } = await resumeCall(policy, neverSettle);
    expect(result.error).toBe(previousError);
    expect(getGiveUpInfo(previousError)).toMatchObject({ reason: 'max-attempts', kind: 'unknown' });
  });

  it.each([
    [true, 1],
    [false, 0],
  ])('at its last attempt, with waiveAttempt returning %p, is deferred %d times', async (isWaived, expectedCount) => {
    const policy = createPolicy({ ...OPTIONS, maxAttempts: 2 });
    const driverMembers = { waiveAttempt: () => isWaived };
    expect((await resumeCall(policy, createFailingOperation(), { driverMembers })).deferrals).toHaveLength(
      expectedCount,
    );
  });

  it('fails with the error that beforeRetry throws', async () => {
    const policy = createPolicy({ ...OPTIONS, beforeRetry: () => Promise.reject(new Error('hook')) });
    expect(getResultReason((await resumeCall(policy, neverSettle)).result)).toBe('hook-failed');
  });

  it('is not hedged if its driver forbids that', async () => {
    const [policy, operation] = [
      createPolicy({ ...OPTIONS, idempotent: true, hedging: { delay: 10 } }),
      jest.fn(neverSettle),
    ];
    await resumeCall(policy, operation, { driverMembers: { allowsHedging: false } });
    await advanceTime(100);
    expect(operation).toHaveBeenCalledTimes(1);
  });
});

describe('during shutdown, a resumed call', () => {
  async function startShutdown(options = {}) {
    const { app, policy } = await startApplicationWithPolicy({ ...OPTIONS, ...options });
    await app.close();
    return policy;
  }

  it('still gives the driver its next delay', async () => {
    const { deferrals } = await resumeCall(await startShutdown(), createFailingOperation());
    expect(deferrals).toMatchObject([{ delayMs: 200 }]);
  });

  it('is deferred, and does not fail, if beforeRetry throws', async () => {
    const policy = await startShutdown({ beforeRetry: () => Promise.reject(new Error('closed')) });
    expect((await resumeCall(policy, neverSettle)).deferrals).toEqual([{ reason: 'shutdown' }]);
  });
});

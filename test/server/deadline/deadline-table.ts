import { afterEach, expect, it, jest } from '@jest/globals';
import { APP_GUARD, APP_INTERCEPTOR } from '@nestjs/core';
import { tap } from 'rxjs';
import { RetryTimeoutError, runDetached } from '../../../lib/index.js';
import { advanceTime, useFakeTimers } from '../../support/time.js';
import { waitUntil } from '../../support/wait-until.js';
import { createFailingCall, createPendingCall, failure, getRemainingTime } from './calls.js';
import { destroyRequests } from './endpoints.js';

/**
 * The behaviour that every transport shares. `startEndpoint(handle, setup)` starts a server whose handler calls
 * `handle`, and returns `{ call, events }`.
 */
export function defineDeadlineTests(startEndpoint) {
  useFakeTimers();
  afterEach(destroyRequests);
  const withTimeout = { options: { timeout: 1500 } };

  it.each([
    [{}, undefined, Infinity],
    [{ options: { timeout: '10s' } }, undefined, 10_000],
    [{ options: { timeout: ' 250 ' } }, undefined, 250],
    [{ options: { timeout: '10s' }, classTimeout: '2s' }, undefined, 2000],
    [{ options: { timeout: '1s' }, classTimeout: '2s', methodTimeout: '30s' }, undefined, 30_000],
    [{ options: { timeout: '1s' }, methodTimeout: Infinity }, undefined, Infinity],
    [{}, 'timeout=1500', 1500],
    [{ options: { timeout: '10s' } }, 'timeout=1500', 1500],
    [{ methodTimeout: '30s' }, 'client="shop", timeout="1500"', 1500],
    [{ options: { timeout: '1s' } }, 'timeout=1500', 1000],
    [{ options: { timeout: '10s' } }, 'timeout=soon', 10_000],
    [{ options: { timeout: '10s' } }, 'timeout=-1', 10_000],
    [{}, 'timeout=99999999999', Infinity],
  ])('with %j and the tags %p, remainingTime is %p', async (setup, tags, expected) => {
    const { call } = await startEndpoint(getRemainingTime, setup);
    expect(await call({ tags }).response).toEqual({ status: 200, body: String(expected) });
  });

  it.each([
    ['the timeout of a GET', withTimeout, {}],
    ['the timeout of a POST', withTimeout, { method: 'POST' }],
    ['@RequestTimeout()', { methodTimeout: 1500 }, {}],
    ['the timeout tag', {}, { method: 'POST', tags: 'timeout=1500' }],
  ])('ends a retry delay at %s, and responds with 504', async (_, setup, init) => {
    const { execute, operation, waitForStart } = createFailingCall();
    const { call, events } = await startEndpoint(execute, setup);
    const { response } = call(init);
    await waitForStart();
    await advanceTime(1500);
    expect((await response).status).toBe(504);
    await advanceTime(10_000);
    expect(operation).toHaveBeenCalledTimes(2);
    expect(events.filter(({ type }) => type === 'fault')).toEqual([]);
  });

  it("fails with a RetryTimeoutError whose cause is the inner call's last failure", async () => {
    const { execute, waitForStart } = createFailingCall();
    let thrown;
    const { call } = await startEndpoint(() => execute().catch((error) => (thrown = error).name), withTimeout);
    const { response } = call();
    await waitForStart();
    await advanceTime(1500);
    // The handler caught the error, so its value is the response.
    expect(await response).toEqual({ status: 200, body: 'RetryTimeoutError' });
    expect(thrown).toBeInstanceOf(RetryTimeoutError);
    expect(thrown).toMatchObject({ limit: 'requestTimeout', cause: failure });
  });

  it('aborts a running idempotent attempt at the deadline', async () => {
    const { execute, waitForSignal } = createPendingCall(true);
    const { response } = (await startEndpoint(execute, withTimeout)).call();
    const signal = await waitForSignal();
    await advanceTime(1499);
    expect(signal.aborted).toBe(false);
    await advanceTime(1);
    expect([signal.aborted, (await response).status]).toEqual([true, 504]);
  });

  it.each(['timeout', 'disconnect'])(
    'lets a running write finish after a %s, and starts no later call',
    async (cause) => {
      const write = createPendingCall(false);
      const later = createFailingCall();
      const results: unknown[] = [];
      const handle = async () => {
        results.push(await write.execute());
        await later.execute().catch((error) => results.push(error.status));
      };
      const { response, disconnect } = (await startEndpoint(handle, withTimeout)).call();
      const signal = await write.waitForSignal();
      if (cause === 'disconnect') await disconnect();
      else expect((await advanceTime(1500).then(() => response)).status).toBe(504);
      await advanceTime(10_000);
      write.resolve('written');
      await waitUntil(() => results.length === 2);
      expect(results).toEqual(['written', cause === 'timeout' ? 504 : 499]);
      expect([signal.aborted, later.operation.mock.calls.length]).toEqual([false, 0]);
    },
  );

  it('reports an error that the handler throws after the 504 as a fault', async () => {
    const { promise, reject } = Promise.withResolvers();
    const handle = jest.fn(() => promise);
    const { call, events } = await startEndpoint(handle, withTimeout);
    const { response } = call();
    await waitUntil(() => handle.mock.calls.length > 0);
    await advanceTime(1500);
    expect((await response).status).toBe(504);
    reject(failure);
    await waitUntil(() => events.length > 0);
    expect(events).toEqual([{ type: 'fault', policy: 'RequestDeadlineModule', source: 'handler', error: failure }]);
  });

  it.each([
    ['GET', undefined, 1],
    ['POST', undefined, 4],
    ['POST', true, 1],
    ['GET', 'false', 4],
  ])('after a disconnect from a %s with cancelOnDisconnect %p, makes %p attempts', async (method, option, expected) => {
    const { execute, operation, waitForStart } = createFailingCall();
    const { call } = await startEndpoint(execute, { options: { cancelOnDisconnect: option } });
    const { disconnect } = call({ method });
    await waitForStart();
    await disconnect();
    await advanceTime(10_000);
    expect(operation).toHaveBeenCalledTimes(expected);
  });

  it('keeps the deadline of a POST whose client has disconnected', async () => {
    const { execute, operation, waitForStart } = createFailingCall();
    const { disconnect } = (await startEndpoint(execute, {})).call({ method: 'POST', tags: 'timeout=1500' });
    await waitForStart();
    await disconnect();
    await advanceTime(10_000);
    expect(operation).toHaveBeenCalledTimes(2);
  });

  it.each([
    ['GET', () => 'accepted'],
    ['POST', () => 'accepted'],
    ['GET', () => Promise.reject(new Error('handler failed'))],
  ])('keeps all retries of a call that the handler of a %s does not await: %#', async (method, getResult) => {
    const mail = createFailingCall();
    const handle = () => (void mail.execute().catch(() => {}), getResult());
    const { response, disconnect } = (await startEndpoint(handle, withTimeout)).call({ method, tags: 'timeout=200' });
    await response;
    await disconnect();
    await advanceTime(10_000);
    expect(mail.operation).toHaveBeenCalledTimes(4);
  });

  it('keeps all retries of a call that is not awaited, if the client of a POST disconnects first', async () => {
    const mail = createFailingCall();
    const { promise, resolve } = Promise.withResolvers();
    const handle = () => (void mail.execute().catch(() => {}), promise);
    const { disconnect } = (await startEndpoint(handle, withTimeout)).call({ method: 'POST' });
    await mail.waitForStart();
    await disconnect();
    resolve('accepted');
    await advanceTime(10_000);
    expect(mail.operation).toHaveBeenCalledTimes(4);
  });

  it('keeps all retries of a detached call when the request times out', async () => {
    const mail = createFailingCall();
    const { response } = (await startEndpoint(() => runDetached(mail.execute), withTimeout)).call();
    await mail.waitForStart();
    await advanceTime(1500);
    expect((await response).status).toBe(504);
    await advanceTime(10_000);
    expect(mail.operation).toHaveBeenCalledTimes(4);
  });

  it.each(['timeout', 'disconnect'])('does not cancel a timer that outlives the handler after a %s', async (cause) => {
    const { execute, waitForStart } = createFailingCall();
    const job = createFailingCall();
    const { promise: timer, resolve: fireTimer } = Promise.withResolvers<void>();
    const handle = () => (void timer.then(job.execute).catch(() => {}), execute());
    const { response, disconnect } = (await startEndpoint(handle, withTimeout)).call();
    await waitForStart();
    if (cause === 'timeout') await advanceTime(1500).then(() => response);
    await disconnect();
    fireTimer();
    await advanceTime(10_000);
    expect(job.operation).toHaveBeenCalledTimes(4);
  });

  it("applies a client's timeout and disconnect to its own request only", async () => {
    const calls = [createFailingCall(), createFailingCall(), createFailingCall()];
    let index = 0;
    const { call } = await startEndpoint(() => calls[index++]!.execute(), {});
    const requests: any[] = [];
    for (const tags of ['timeout=1500', undefined, undefined]) {
      requests.push(call({ tags }));
      await calls[requests.length - 1]!.waitForStart();
    }
    await requests[1].disconnect();
    await advanceTime(10_000);
    expect(calls.map(({ operation }) => operation.mock.calls.length)).toEqual([2, 1, 4]);
  });

  it("applies the route's timeout to a guard, and then skips the handler", async () => {
    const { execute, operation, waitForStart } = createFailingCall();
    const handle = jest.fn();
    const providers = [{ provide: APP_GUARD, useValue: { canActivate: () => execute().catch(() => true) } }];
    const { response } = (await startEndpoint(handle, { methodTimeout: 1500, providers })).call({ method: 'POST' });
    await waitForStart();
    await advanceTime(10_000);
    expect((await response).status).toBe(504);
    expect([operation.mock.calls.length, handle.mock.calls.length]).toEqual([2, 0]);
  });

  it("lets the application's interceptors see the result of a late handler", async () => {
    const write = createPendingCall(false);
    const commit = jest.fn();
    const providers = [
      { provide: APP_INTERCEPTOR, useValue: { intercept: (_, next) => next.handle().pipe(tap(commit)) } },
    ];
    const { response } = (await startEndpoint(write.execute, { ...withTimeout, providers })).call({ method: 'POST' });
    await write.waitForSignal();
    await advanceTime(1500);
    expect((await response).status).toBe(504);
    write.resolve('written');
    await advanceTime(0);
    expect(commit).toHaveBeenCalledWith('written');
  });
}

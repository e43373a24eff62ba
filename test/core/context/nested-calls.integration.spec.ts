import { describe, expect, it } from '@jest/globals';
import { InternalServerErrorException } from '@nestjs/common';
import { AsyncLocalStorage } from 'node:async_hooks';
import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import { concat, defer, NEVER, of } from 'rxjs';
import { getCurrentScope } from '../../../lib/core/context/scope.js';
import { retryFetch } from '../../../lib/http/index.js';
import { backoffRetry, classifyFailure, markFailure, runDetached } from '../../../lib/index.js';
import { ENTRY_POINTS } from '../../support/entry-points.js';
import { createFailingOperation, createFlakyOperation, neverSettle } from '../../support/failures.js';
import { getStats } from '../../support/internals.js';
import { getRejection } from '../../support/outcome.js';
import {
  countAttempts,
  createPolicy,
  createRefusedError,
  runCall,
  sendWithFetch,
  startStatusServer,
  throwAfter,
} from './support.js';

const refuseAfter = (work) => work.then(() => Promise.reject(createRefusedError()));

describe('runDetached', () => {
  it('returns the result, and leaves the attempt for the callback only', async () => {
    const { url } = await startStatusServer();
    expect(runDetached(() => 7)).toBe(7);
    expect(await countAttempts(() => throwAfter(runDetached(() => sendWithFetch(`${url}/201`))))).toBe(4);
    expect(await countAttempts(() => (runDetached(() => {}), throwAfter(sendWithFetch(`${url}/201`))))).toBe(1);
  });

  it.each([
    ['cancels', (start) => start(), true],
    ['does not cancel', runDetached, false],
  ])('%s an inner call when the attempt times out', async (_title, wrap: any, isAborted) => {
    let innerSignal;
    const startInner = () => runCall(({ signal }) => ((innerSignal = signal), neverSettle()), { idempotent: true });
    await runCall(() => wrap(startInner), { attemptTimeout: 5 });
    expect(innerSignal.aborted).toBe(isAborted);
  });
});

describe("the caller's context", () => {
  const storage = new AsyncLocalStorage<string>();
  const readContext = () => [storage.getStore(), getCurrentScope()];

  it.each(ENTRY_POINTS)('is that of the hooks and the fallback of %s', async (_name, run) => {
    const contexts = {};
    const record = (name, result?) => () => ((contexts[name] = readContext()), result);
    const hooks = ['onRetry', 'beforeRetry', 'onGiveUp', 'fallback'].map((name) => [name, record(name)]);
    const policy = createPolicy({ ...Object.fromEntries(hooks), retryOn: record('retryOn', true) });
    const operation = () => storage.run('operation', () => throwAfter(yieldToEventLoop()));
    await storage.run('caller', () => run(policy, operation));
    expect(Object.values(contexts)).toEqual(Array(5).fill(['caller', undefined]));
  });

  it.each([{}, { attemptTimeout: '1m' }])("is that of a stream's subscriber with %j", async (options) => {
    const source = concat(
      of(1),
      defer(() => storage.run('source', () => yieldToEventLoop(2))),
      NEVER,
    );
    const contexts: unknown[] = [];
    const subscription = storage.run('caller', () =>
      source.pipe(backoffRetry(createPolicy(options))).subscribe(() => contexts.push(readContext())),
    );
    await yieldToEventLoop();
    subscription.unsubscribe();
    expect(contexts).toEqual(Array(2).fill(['caller', undefined]));
  });

  it("keeps a hook's POST from counting as an effect of the call", async () => {
    const { url } = await startStatusServer();
    const send = () => sendWithFetch(`${url}/200`);
    const options = { beforeRetry: send, onRetry: () => void send().catch(() => {}) };
    expect(await countAttempts(createFailingOperation(), options)).toBe(4);
  });
});

describe('an inner call that used its attempts', () => {
  it.each([
    ['an Error', () => new Error('wrapped'), 4],
    ['a 500 exception', () => new InternalServerErrorException(), 4],
    ['an unrelated transient error', createRefusedError, 16],
  ])('and is replaced by %s runs the expected number of times', async (_title, createError, expectedCount) => {
    const operation = createFailingOperation();
    await runCall(() =>
      createPolicy()
        .execute(operation)
        .catch(() => Promise.reject(createError())),
    );
    expect(operation.callTimes).toHaveLength(expectedCount);
  });

  it('stops the retries of every level, although each drops the cause', async () => {
    const operation = createFailingOperation();
    const wrap = (inner) => () => throwAfter(createPolicy().execute(inner));
    expect((await runCall(wrap(wrap(operation)))).giveUp.reason).toBe('nested');
    expect(operation.callTimes).toHaveLength(4);
  });

  it('does not stop the outer retries if its fallback answered', async () => {
    const inner = createPolicy({ fallback: () => 'default' });
    expect(await countAttempts(() => throwAfter(inner.execute(createFailingOperation())))).toBe(4);
  });
});

describe('an error object that unrelated calls share', () => {
  it('does not make a concurrent call nested', async () => {
    const error = new Error('shared');
    const exhaustedCall = runCall(() => Promise.reject(error));
    expect(await countAttempts(() => exhaustedCall.then(() => Promise.reject(error)))).toBe(4);
  });

  it("does not carry one call's effect to the next", async () => {
    const [{ url }, error] = [await startStatusServer(), new Error('shared')];
    expect(await countAttempts(() => sendWithFetch(`${url}/201`).then(() => Promise.reject(error)))).toBe(1);
    expect(await countAttempts(() => Promise.reject(error))).toBe(4);
    expect(classifyFailure(error)).toEqual({ kind: 'unknown' });
  });
});

describe('the effect of an inner call', () => {
  it.each([
    ['counts for the outer attempt', {}, false, 1],
    ['does not count if the call is idempotent', { idempotent: true }, false, 4],
    ['counts if the call relies on its key', { idempotent: true }, true, 1],
  ])('%s', async (_title, options, readsKey, expectedCount) => {
    const { url } = await startStatusServer();
    const post = (attempt) =>
      sendWithFetch(`${url}/201`, 'POST', { headers: readsKey ? { 'idempotency-key': attempt.idempotencyKey } : {} });
    expect(await countAttempts(() => refuseAfter(createPolicy(options).execute(post)))).toBe(expectedCount);
  });

  it('counts if only its error showed it, and a wrapper replaced that error', async () => {
    const loseWrite = () => Promise.reject(new Error('Connection terminated unexpectedly'));
    expect(await countAttempts(() => throwAfter(createPolicy().execute(loseWrite)))).toBe(1);
  });

  it("is not overruled by a mark on a later inner call's error", async () => {
    const { url, requests } = await startStatusServer();
    const throttle = () => Promise.reject(markFailure(new Error(), 'throttled'));
    await runCall(() => sendWithFetch(`${url}/200`).then(() => createPolicy().execute(throttle)), {
      retryNested: true,
    });
    expect(requests).toHaveLength(1);
  });

  it.each([
    ['a POST with a generated key', { idempotencyKey: true }, { method: 'POST' }, 1],
    ['a POST that is declared idempotent', {}, { method: 'POST', retry: { idempotent: true } }, 4],
    ['a PUT that is declared not idempotent', {}, { method: 'PUT', retry: { idempotent: false } }, 1],
    ['a PUT', {}, { method: 'PUT' }, 4],
  ])('follows the options of retryFetch for %s', async (_title, options, request, expectedCount) => {
    const { url } = await startStatusServer();
    const send = retryFetch(createPolicy(), options);
    expect(await countAttempts(() => refuseAfter(send(`${url}/201`, request)))).toBe(expectedCount);
  });
});

describe('an inner call on the same concurrency limit', () => {
  it.each([1, 2])('borrows the permit one call at a time, and keeps to a limit of %i', async (limit) => {
    const policy = createPolicy({ concurrency: { limit } });
    let [runningCount, maxRunningCount] = [0, 0];
    const runLeaf = async () => {
      maxRunningCount = Math.max(maxRunningCount, ++runningCount);
      await yieldToEventLoop();
      runningCount--;
      return 1;
    };
    const runTree = (depth) =>
      policy.execute(() => (depth === 0 ? runLeaf() : Promise.all([1, 2, 3].map(() => runTree(depth - 1)))));
    expect((await Promise.all([runTree(2), runTree(1), runTree(2)])).flat(2)).toHaveLength(21);
    expect(maxRunningCount).toBe(limit);
    expect(getStats(policy).concurrency).toEqual({ running: 0, queued: 0 });
  });

  it('keeps the permit if it outlives the attempt that lent it', async () => {
    const policy = createPolicy({ concurrency: { limit: 1 } });
    const { promise, resolve } = Promise.withResolvers<void>();
    await policy.execute(async () => void policy.execute(() => promise));
    const nextCall = policy.execute(createFlakyOperation(0));
    expect(getStats(policy).concurrency).toEqual({ running: 1, queued: 1 });
    resolve();
    expect(await nextCall).toBe('ok');
  });
});

describe('the cause of a timeout', () => {
  const options = { idempotent: true, attemptTimeout: 5 };

  it('is never an earlier timeout', async () => {
    const error = await getRejection(createPolicy(options).execute(neverSettle));
    expect(error.name).toBe('RetryTimeoutError');
    expect(error.cause).toBeUndefined();
  });

  it('is the last real failure, however many timeouts followed it', async () => {
    const cause = createRefusedError();
    const { error } = await runCall(({ number }) => (number === 1 ? Promise.reject(cause) : neverSettle()), options);
    expect(error.cause).toBe(cause);
  });

  it('is the failure of an inner call that was waiting to retry', async () => {
    const cause = createRefusedError();
    const inner = createPolicy({ initialDelay: '1m', maxDelay: '1m', jitter: 'none' });
    const { error } = await runCall(() => inner.execute(() => Promise.reject(cause)), options);
    expect(error.cause).toBe(cause);
  });
});

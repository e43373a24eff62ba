import { describe, expect, it, jest } from '@jest/globals';
import { AsyncLocalStorage } from 'node:async_hooks';
import { getGiveUpInfo, Retryable, RetryConfigError } from '../../../lib/index.js';
import { ENTRY_POINTS } from '../../support/entry-points.js';
import { createFailingOperation, createFailure, createFlakyOperation, neverSettle } from '../../support/failures.js';
import { useEvents } from '../../support/logs.js';
import { createPolicyWithoutJitter } from '../limiters/support.js';
import { advanceTime, runTimersAndTrack, sleep, trackPromise, useFakeTimers } from '../../support/time.js';

useFakeTimers();
const events = useEvents();

const throwHookError = () => {
  throw new Error('hook');
};

describe.each(ENTRY_POINTS)('through %s', (_name, call) => {
  it('calls onRetry before the delay, beforeRetry after it, and then onGiveUp and fallback', async () => {
    const log: string[] = [];
    const record = (text) => log.push(`${performance.now()} ${text}`);
    const policy = createPolicyWithoutJitter({
      maxAttempts: 2,
      onRetry: ({ policy, attempt, delay, kind, error }) =>
        record(`${policy} ${attempt} ${delay} ${kind} ${error.message}`),
      beforeRetry: ({ attempt, error }) => (record(`before ${attempt} ${error.message}`), sleep(50)),
      onGiveUp: ({ attempts, reason, error }) => record(`gave up ${attempts} ${reason} ${error.message}`),
      fallback: async (error, { reason }) => (record(`fallback ${reason} ${error.message}`), 'fallback value'),
    });
    const result = await runTimersAndTrack(
      call(
        policy,
        createFailingOperation((attempt) => new Error(`e${attempt}`)),
      ),
    );
    expect(result.value).toBe('fallback value');
    expect(log).toEqual([
      '0 p 1 100 unknown e1',
      '100 before 1 e1',
      '150 gave up 2 max-attempts e2',
      '150 fallback max-attempts e2',
    ]);
  });

  it.each([
    ['throws', throwHookError, 3],
    ['rejects', async () => throwHookError(), 3],
    ['never settles', neverSettle, 0],
  ])('is not affected by an onRetry or onGiveUp hook that %s', async (_behavior, hook, hookErrorCount) => {
    const result = await runTimersAndTrack(
      call(createPolicyWithoutJitter({ maxAttempts: 3, onRetry: hook, onGiveUp: hook }), createFailingOperation()),
    );
    expect(result).toMatchObject({ error: new Error('boom'), at: 300 });
    expect(events('fault').map(({ source }) => source)).toEqual(
      ['onRetry', 'onRetry', 'onGiveUp'].slice(0, hookErrorCount),
    );
  });

  it('rejects with the error that beforeRetry throws', async () => {
    const operation = createFailingOperation();
    const { error } = await runTimersAndTrack(
      call(createPolicyWithoutJitter({ beforeRetry: throwHookError }), operation),
    );
    expect(error.message).toBe('hook');
    expect(getGiveUpInfo(error)).toMatchObject({ reason: 'hook-failed', attempts: 1 });
    expect(operation.callTimes).toEqual([0]);
  });

  it.each([
    ['succeeds', () => sleep(5000)],
    ['fails', () => sleep(5000).then(throwHookError)],
  ])('gives up at totalTimeout when beforeRetry %s later', async (_behavior, beforeRetry) => {
    const operation = createFailingOperation();
    const result = await runTimersAndTrack(
      call(createPolicyWithoutJitter({ beforeRetry, totalTimeout: '1s' }), operation),
    );
    expect(result).toMatchObject({ error: new Error('boom'), at: 1000 });
    expect(operation.callTimes).toEqual([0]);
    expect(events('give-up')).toHaveLength(1);
  });

  it.each([
    ['permanent', 'rejected'],
    ['aborted', 'rejected'],
    ['quota', 'resolved'],
    ['ambiguous', 'resolved'],
  ])('with a fallback and a %s failure, the call is %s', async (kind, state) => {
    expect(
      (
        await runTimersAndTrack(
          call(
            createPolicyWithoutJitter({ fallback: () => 'fallback value' }),
            createFailingOperation(() => createFailure(kind)),
          ),
        )
      ).state,
    ).toBe(state);
  });

  it('rejects with the error that fallback throws', async () => {
    expect(
      (await runTimersAndTrack(call(createPolicyWithoutJitter({ fallback: throwHookError }), createFailingOperation())))
        .error.message,
    ).toBe('hook');
  });

  it('rejects when retryOnResult throws or returns a promise', async () => {
    const fallback = () => 'fallback value';
    expect(
      (
        await runTimersAndTrack(
          call(createPolicyWithoutJitter({ retryOnResult: throwHookError, fallback }), createFlakyOperation(0)),
        )
      ).error.message,
    ).toBe('hook');
    const policyWithAsyncPredicate = createPolicyWithoutJitter({ retryOnResult: () => Promise.resolve(false) });
    expect((await runTimersAndTrack(call(policyWithAsyncPredicate, createFlakyOperation(0)))).error).toBeInstanceOf(
      RetryConfigError,
    );
  });

  it("runs every attempt and hook in the caller's async context, also after queueing", async () => {
    jest.useRealTimers();
    const storage = new AsyncLocalStorage();
    const observed: Record<string, unknown[]> = { a: [], b: [], c: [] };
    const record = (error) => void observed[error.message]!.push(storage.getStore());
    const recordEvent = ({ error }) => record(error);
    const hooks = { onRetry: recordEvent, beforeRetry: recordEvent, onGiveUp: recordEvent, fallback: record };
    const policy = createPolicyWithoutJitter({ ...hooks, initialDelay: 1, maxAttempts: 2, concurrency: 1 });
    const operation = (id) => async () => {
      record({ message: id });
      throw new Error(id);
    };
    await Promise.all(Object.keys(observed).map((id) => storage.run(id, () => call(policy, operation(id)))));
    for (const [id, stores] of Object.entries(observed)) expect(stores).toEqual(Array(6).fill(id));
  });

  it("calls onGiveUp in the caller's async context when another context aborts the call", async () => {
    const storage = new AsyncLocalStorage();
    const controller = new AbortController();
    let observed;
    const policy = createPolicyWithoutJitter({ onGiveUp: () => (observed = storage.getStore()) });
    storage.run('caller', () => trackPromise(call(policy, createFailingOperation(), controller.signal)));
    await advanceTime(10);
    storage.run('aborter', () => controller.abort());
    expect(observed).toBe('caller');
  });
});

it('passes empty args to the hooks of execute', async () => {
  const [beforeRetry, fallback] = [jest.fn(), jest.fn()];
  await runTimersAndTrack(
    createPolicyWithoutJitter({ maxAttempts: 2, beforeRetry, fallback }).execute(createFailingOperation()),
  );
  expect(beforeRetry.mock.calls).toMatchObject([[{ args: [] }]]);
  expect(fallback.mock.calls).toMatchObject([[new Error('boom'), { args: [] }]]);
});

it('passes the instance and the arguments of a decorated method to its hooks', async () => {
  class Client {
    token = 'stale';

    @Retryable({
      maxAttempts: 2,
      beforeRetry(this: Client, { args }) {
        this.token = `fresh for ${args[0]}`;
      },
      fallback(this: Client, error, { args }) {
        return [this.token, error.message, args];
      },
    })
    async get(id, page): Promise<unknown> {
      throw new Error(`${this.token}: ${id}/${page}`);
    }
  }
  expect((await runTimersAndTrack(new Client().get('a', 2))).value).toEqual([
    'fresh for a',
    'fresh for a: a/2',
    ['a', 2],
  ]);
});

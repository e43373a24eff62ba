import { describe, expect, it, jest } from '@jest/globals';
import { AsyncLocalStorage } from 'node:async_hooks';
import { NEVER, of } from 'rxjs';
import { backoffRetry, CallRejectedError } from '../../../lib/index.js';
import { ENTRY_POINTS } from '../../support/entry-points.js';
import { createFailingOperation, createFlakyOperation, neverSettle } from '../../support/failures.js';
import { startApplicationWithPolicy } from '../../support/policies.js';
import {
  advanceTime,
  trackObservable,
  runTimersAndTrack,
  sleep,
  trackPromise,
  useFakeTimers,
} from '../../support/time.js';
import { startAndFlush, getResultReason, createPolicy, createSlowOperation, createArray } from './support.js';

useFakeTimers();

const createLimitedPolicy = (concurrency, options = {}) => createPolicy({ concurrency, ...options });

describe.each(ENTRY_POINTS)('through %s', (_name, call) => {
  it('runs at most `limit` attempts concurrently, in FIFO order', async () => {
    const policy = createLimitedPolicy(3);
    const operations = createArray(7, () => createSlowOperation(100));
    await runTimersAndTrack(Promise.all(operations.map((operation) => call(policy, operation))));
    expect(operations.flatMap((operation) => operation.callTimes)).toEqual([0, 0, 0, 100, 100, 100, 200]);
  });

  it('clears its timer when the queue is empty', async () => {
    const policy = createLimitedPolicy(1);
    await Promise.all(createArray(3, () => call(policy, createFlakyOperation(0))));
    expect(jest.getTimerCount()).toBe(0);
  });

  it('holds no permit during backoff, and admits first attempts before retries', async () => {
    const policy = createLimitedPolicy(1, { maxAttempts: 2 });
    const [retried, slow, late] = [createFlakyOperation(1), createSlowOperation(500), createSlowOperation(100)];
    trackPromise(call(policy, retried));
    trackPromise(call(policy, slow));
    await advanceTime(200);
    await runTimersAndTrack(call(policy, late));
    expect([slow.callTimes, late.callTimes, retried.callTimes]).toEqual([[0], [500], [0, 600]]);
  });

  it.each([0, 2])('rejects immediately when a queue of %i is full, and does not retry the rejection', async (queue) => {
    const policy = createLimitedPolicy({ limit: 1, queue }, { maxAttempts: 4 });
    const results = createArray(queue + 2, () => trackPromise(call(policy, createSlowOperation(100))));
    await advanceTime(1000);
    expect(results.map(getResultReason)).toEqual([...Array(queue + 1).fill('ok'), 'queue-full']);
    expect(results.at(-1)).toMatchObject({ at: 0, error: expect.any(CallRejectedError) });
  });

  it('counts retries toward the queue limit, and throws the previous error when a retry exceeds maxWait', async () => {
    const policy = createLimitedPolicy({ limit: 1, queue: 1, maxWait: '1s' }, { maxAttempts: 4 });
    const retried = await startAndFlush(call(policy, createFailingOperation()));
    trackPromise(call(policy, neverSettle));
    await advanceTime(100);
    expect(getResultReason(await startAndFlush(call(policy, createFlakyOperation(0))))).toBe('queue-full');
    await advanceTime(1000);
    expect(retried).toMatchObject({ at: 1100, error: new Error('boom') });
    expect(getResultReason(retried)).toBe('queue-timeout');
  });

  it.each([
    ['queue-timeout', { concurrency: { limit: 1, maxWait: 300 } }, {}],
    ['total-timeout', { concurrency: 1 }, { totalTimeout: 300 }],
  ])('rejects a queued call with %s, and never runs it', async (reason, options, override) => {
    const policy = createPolicy(options);
    const [dropped, next] = [createFlakyOperation(0), createFlakyOperation(0)];
    trackPromise(call(policy, createSlowOperation(500)));
    const result = trackPromise(call(policy.with(override), dropped));
    await advanceTime(400);
    await runTimersAndTrack(call(policy, next));
    expect(result).toMatchObject({ at: 300, error: { name: 'CallRejectedError', reason } });
    expect([dropped.callTimes, next.callTimes]).toEqual([[], [500]]);
  });

  it('excludes the time in the queue from attemptTimeout', async () => {
    const policy = createLimitedPolicy(1, { attemptTimeout: 150 });
    const results = createArray(3, () => trackPromise(call(policy, createSlowOperation(100))));
    await advanceTime(300);
    expect(results.map(getResultReason)).toEqual(['ok', 'ok', 'ok']);
  });

  it.each([0, 1, 2])('removes the queued call at index %i when it is aborted', async (index) => {
    const policy = createLimitedPolicy({ limit: 1, queue: 3 });
    const controller = new AbortController();
    const operations = createArray(4, () => createSlowOperation(100));
    trackPromise(call(policy, createSlowOperation(100)));
    const results = createArray(3, (callIndex) =>
      trackPromise(call(policy, operations[callIndex], callIndex === index ? controller.signal : undefined)),
    );
    controller.abort();
    await runTimersAndTrack(call(policy, operations[3]));
    expect(results[index]).toMatchObject({ at: 0, error: controller.signal.reason });
    expect(operations[index].callTimes).toEqual([]);
    expect(operations.flatMap((operation) => operation.callTimes)).toEqual([100, 200, 300]);
  });

  it('starts no queued call when the signal that it shares with the running call aborts', async () => {
    const policy = createLimitedPolicy(1);
    const controller = new AbortController();
    const operation = createSlowOperation(100);
    const results = createArray(5, () => trackPromise(call(policy, operation, controller.signal)));
    controller.abort();
    await advanceTime(100);
    expect(results.map(getResultReason)).toEqual(Array(5).fill('aborted'));
    expect(operation.callTimes).toEqual([0]);
    expect(getResultReason(await startAndFlush(call(policy, createFlakyOperation(0))))).toBe('ok');
  });

  it('rejects queued calls at shutdown, and lets the running attempt finish', async () => {
    const { policy, retry } = await startApplicationWithPolicy({ concurrency: 1, jitter: 'none' });
    const results = [createFailingOperation(), createSlowOperation(1000), createFlakyOperation(0)].map(
      (operation, index) => trackPromise(sleep(index * 10).then(() => call(policy, operation))),
    );
    await advanceTime(600);
    retry.shutdown();
    await advanceTime(410);
    expect(results).toMatchObject([
      { at: 600, error: new Error('boom') },
      { at: 1010, value: 'ok' },
      { at: 600, error: { name: 'CallRejectedError', reason: 'shutdown' } },
    ]);
    expect(jest.getTimerCount()).toBe(0);
  });

  it('rejects a queued call if a pause directive was applied while it waited', async () => {
    const { policy, control } = await startApplicationWithPolicy({ concurrency: 1 });
    const results = createArray(3, () => trackPromise(call(policy, createSlowOperation(100))));
    control.apply({ pause: '1s' });
    await advanceTime(2000);
    expect(results.map(getResultReason)).toEqual(['ok', 'paused', 'paused']);
    expect(getResultReason(await startAndFlush(call(policy, createFlakyOperation(0))))).toBe('ok');
  });

  it("runs a queued call, and the fallback of one that exceeds maxWait, in the caller's async context", async () => {
    const storage = new AsyncLocalStorage<string>();
    const getStore = () => storage.getStore();
    const policy = createLimitedPolicy({ limit: 1, maxWait: 250 }, { fallback: () => `fallback of ${getStore()}` });
    const operation = () => Promise.all([Promise.resolve(getStore()), sleep(100)]).then(([id]) => id);
    const { value } = await runTimersAndTrack(
      Promise.all([...'abcd'].map((id) => storage.run(id, call, policy, operation))),
    );
    expect(value).toEqual(['a', 'b', 'c', 'fallback of d']);
  });

  it('does not deadlock when beforeRetry calls the same policy', async () => {
    const policy = createLimitedPolicy(1, {
      maxAttempts: 2,
      beforeRetry: () => policy.execute(createFlakyOperation(0)),
    });
    expect(await runTimersAndTrack(call(policy, createFlakyOperation(1)))).toMatchObject({ value: 'ok', at: 100 });
  });
});

describe.each(ENTRY_POINTS.slice(0, 2))(
  'a cancelled attempt whose promise is still pending, through %s',
  (_name, call) => {
    /** Returns the start times of two calls that are made after the first call was cancelled at 100 ms. */
    async function getNextStartTimes(operation, override) {
      const policy = createLimitedPolicy({ limit: 1, maxWait: '1s' });
      const controller = new AbortController();
      trackPromise(call(policy.with(override), operation, controller.signal));
      await advanceTime(100);
      controller.abort();
      await advanceTime(300);
      const next = createSlowOperation(300);
      createArray(2, () => trackPromise(call(policy, next)));
      await advanceTime(1000);
      return next.callTimes;
    }

    describe.each([{ attemptTimeout: 100 }, { totalTimeout: 100 }, {}])('after an abort or %j', (override) => {
      it.each([
        ['resolves', createSlowOperation(500)],
        ['rejects', createSlowOperation(500, createFailingOperation())],
      ])('keeps its permit until it %s', async (_settlement, operation) => {
        expect(await getNextStartTimes(operation, override)).toEqual([500, 800]);
        expect(jest.getTimerCount()).toBe(0);
      });

      it('keeps its permit for at most maxWait, and releases it once', async () => {
        expect(await getNextStartTimes(createSlowOperation(1200), override)).toEqual([1100]);
      });
    });

    it('clears its timer when it settles', async () => {
      trackPromise(call(createLimitedPolicy(1, { attemptTimeout: 100 }), createSlowOperation(200)));
      await advanceTime(200);
      expect(jest.getTimerCount()).toBe(0);
    });

    it('does not keep the process alive', async () => {
      jest.useRealTimers();
      const countTimers = () => process.getActiveResourcesInfo().filter((type) => type === 'Timeout').length;
      const [controller, before] = [new AbortController(), countTimers()];
      let finish;
      trackPromise(call(createLimitedPolicy(1), () => new Promise((resolve) => (finish = resolve)), controller.signal));
      controller.abort();
      expect(countTimers()).toBe(before);
      finish();
    });
  },
);

describe('an Observable', () => {
  const subscribe = (policy, source) => trackObservable(source.pipe(backoffRetry(policy)));

  it('releases its permit when it times out, because it is unsubscribed', async () => {
    const policy = createLimitedPolicy(1, { attemptTimeout: 100 });
    const [, next] = [subscribe(policy, NEVER), subscribe(policy, of(1))];
    await advanceTime(100);
    expect(next).toMatchObject({ value: 1, at: 100 });
  });

  it('releases its permit or leaves the queue when it is unsubscribed', () => {
    const policy = createLimitedPolicy(1);
    const [running, queued, next] = [NEVER, NEVER, of(1)].map((source) => subscribe(policy, source));
    queued.subscription.unsubscribe();
    expect(next.state).toBe('pending');
    running.subscription.unsubscribe();
    expect(next.value).toBe(1);
    expect(jest.getTimerCount()).toBe(0);
  });

  it('can complete synchronously on admission 10,000 times without a stack overflow', () => {
    const policy = createLimitedPolicy(1);
    const first = subscribe(policy, NEVER);
    const queued = createArray(10_001, () => subscribe(policy, of(1)));
    expect(getResultReason(queued.pop())).toBe('queue-full');
    first.subscription.unsubscribe();
    expect(new Set(queued.map(getResultReason))).toEqual(new Set(['ok']));
  });

  it('keeps FIFO order when it starts another call on admission', () => {
    const policy = createLimitedPolicy(1);
    const order: string[] = [];
    const enqueue = (name, onValue = () => {}) =>
      of(name)
        .pipe(backoffRetry(policy))
        .subscribe((value) => (order.push(value), onValue()));
    const first = subscribe(policy, NEVER);
    enqueue('a', () => enqueue('c'));
    enqueue('b');
    first.subscription.unsubscribe();
    expect(order).toEqual(['a', 'b', 'c']);
  });
});

it.each([
  [{ rateLimit: 100 }, 'bbcnbbb'],
  [{}, 'bbbbbnc'],
])('with %j, starts queued calls in the order %s', async (options, expected) => {
  const policy = createLimitedPolicy(2, options);
  let order = '';
  for (const priority of [...Array(5).fill('background'), 'normal', 'critical']) {
    void policy.with({ priority }).execute(() => {
      order += priority[0];
      return sleep(100);
    });
  }
  await advanceTime(1000);
  expect(order).toBe(expected);
});

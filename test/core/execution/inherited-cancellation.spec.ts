import { describe, expect, it, jest } from '@jest/globals';
import { RetryPolicy, RetryTimeoutError, runDetached } from '../../../lib/index.js';
import { ENTRY_POINTS } from '../../support/entry-points.js';
import { createFailingOperation, createFailure, createFlakyOperation, neverSettle } from '../../support/failures.js';
import { getStats } from '../../support/internals.js';
import { advanceTime, runTimersAndTrack, sleep, trackPromise, useFakeTimers } from '../../support/time.js';
import { createSlowOperation, getResultReason } from '../limiters/support.js';

useFakeTimers();

const createPolicy = (options = {}) =>
  new RetryPolicy({ initialDelay: 400, multiplier: 1, jitter: 'none', ...options });

/** Each way to end an outer attempt after 1 s. */
const OUTER_CALLS: [string, (operation) => Promise<unknown>][] = [
  ['totalTimeout', (operation) => createPolicy({ totalTimeout: 1000 }).execute(operation)],
  ['attemptTimeout', (operation) => createPolicy({ attemptTimeout: 1000 }).execute(operation)],
  [
    'signal',
    (operation) => {
      const controller = new AbortController();
      setTimeout(() => controller.abort(), 1000);
      return createPolicy().execute(operation, { signal: controller.signal });
    },
  ],
];

describe.each(OUTER_CALLS)("an outer call's %s", (_outerName, callOuter) => {
  describe.each(ENTRY_POINTS)('with an inner call through %s', (_name, call) => {
    it('ends the delay of the inner call, also through a call in between', async () => {
      const operation = createFailingOperation();
      const inner = createPolicy({ maxAttempts: 10 });
      await runTimersAndTrack(callOuter(() => createPolicy().execute(() => call(inner, operation))));
      expect([operation.callTimes, getStats(inner).openCalls]).toEqual([[0, 400, 800], 0]);
    });

    it('removes the inner call from a queue', async () => {
      const [inner, operation] = [createPolicy({ concurrency: 1 }), createFlakyOperation(0)];
      trackPromise(inner.execute(() => sleep(5000)));
      trackPromise(callOuter(() => call(inner, operation)));
      await advanceTime(1000);
      expect(getStats(inner).concurrency!.queued).toBe(0);
      await jest.runAllTimersAsync();
      expect(operation.callTimes).toEqual([]);
    });

    it('forbids a call that the cancelled attempt starts later', async () => {
      const operation = createFlakyOperation(0);
      await runTimersAndTrack(callOuter(() => sleep(1500).then(() => call(createPolicy(), operation))));
      expect(operation.callTimes).toEqual([]);
    });

    it.each([
      [true, { state: 'rejected', at: 1000 }],
      [false, { state: 'resolved', at: 3000 }],
    ])('ends a running attempt with idempotent: %p as %j', async (idempotent, expected) => {
      let result;
      const operation = () => {
        const promise = call(createPolicy({ idempotent }), createSlowOperation(3000));
        result = trackPromise(promise);
        return promise;
      };
      await runTimersAndTrack(callOuter(operation));
      expect(result).toMatchObject(expected);
    });

    it('gives the real error of a write that fails after it, and does not retry that write', async () => {
      const error = createFailure('transient');
      const operation = createSlowOperation(3000, () => Promise.reject(error));
      let caught;
      await runTimersAndTrack(callOuter(() => call(createPolicy(), operation).catch((thrown) => (caught = thrown))));
      expect([caught, operation.callTimes]).toEqual([error, [0]]);
    });

    it('lets each remaining step of a running write make one attempt', async () => {
      const step = createFailingOperation();
      await runTimersAndTrack(
        callOuter(() => createPolicy().execute(() => sleep(1500).then(() => call(createPolicy(), step)))),
      );
      expect(step.callTimes).toEqual([1500]);
    });

    it('lets a running idempotent step of a running write finish, without a hedge', async () => {
      const step = createSlowOperation(3000);
      const stepPolicy = createPolicy({ idempotent: true, hedging: { delay: 2000 } });
      let result;
      const write = () => {
        const promise = call(stepPolicy, step);
        result = trackPromise(promise);
        return promise;
      };
      await runTimersAndTrack(callOuter(() => createPolicy().execute(write)));
      expect([result, step.callTimes]).toMatchObject([{ state: 'resolved', at: 3000 }, [0]]);
    });

    it('does not reach a call that the attempt did not await, once the attempt has ended', async () => {
      const operation = createFlakyOperation(3);
      let result;
      await runTimersAndTrack(callOuter(() => void (result = trackPromise(call(createPolicy(), operation)))));
      expect(result).toMatchObject({ value: 'ok', at: 1200 });
    });

    it('does not reach a detached call', async () => {
      const operation = createFlakyOperation(3);
      await runTimersAndTrack(callOuter(() => runDetached(() => call(createPolicy(), operation))));
      expect(operation.callTimes).toHaveLength(4);
    });

    it.each([true, false])('does not open the inner circuit (idempotent: %p)', async (idempotent) => {
      const inner = createPolicy({ idempotent, circuitBreaker: { minCalls: 1 } });
      await runTimersAndTrack(
        callOuter(() =>
          call(
            inner,
            createSlowOperation(2000, () => Promise.reject(createFailure('ambiguous'))),
          ),
        ),
      );
      expect(getStats(inner)).toMatchObject({ circuitBreaker: { state: 'closed' }, failuresInARow: 0 });
    });
  });

  it('no longer affects the context of the cancelled attempt after its operation has ended', async () => {
    const operation = createFlakyOperation(1);
    const startTimerAndWait = () => {
      setTimeout(() => trackPromise(createPolicy().execute(operation)), 5000);
      return sleep(2000);
    };
    await runTimersAndTrack(callOuter(startTimerAndWait));
    expect(operation.callTimes).toEqual([5000, 5400]);
  });

  it('lets a write that relies on its key finish', async () => {
    let signal;
    const write = (attempt) => ((signal = attempt.signal), attempt.idempotencyKey && sleep(2000));
    await runTimersAndTrack(callOuter(() => createPolicy({ idempotent: true }).execute(write)));
    expect(signal.aborted).toBe(false);
  });
});

describe('an attempt that fails while an inner call waits', () => {
  const runWithFailingSibling = (innerCall, failureTime = 100) => {
    const sibling = createFlakyOperation(1);
    return runTimersAndTrack(
      createPolicy().execute(() => Promise.all([innerCall(), sleep(failureTime).then(sibling)])),
    );
  };

  it('is not retried if the inner call is a write in its backoff', async () => {
    const write = createFlakyOperation(1);
    const result = await runWithFailingSibling(() => createPolicy().execute(write));
    expect([getResultReason(result), write.callTimes]).toEqual(['not-idempotent', [0, 400]]);
  });

  it.each([{ concurrency: 1 }, { rateLimit: { limit: 1, interval: 1000 } }])(
    'is not retried if the inner call is a write in the queue of %j',
    async (options) => {
      const [inner, write] = [createPolicy(options), createFlakyOperation(0)];
      trackPromise(inner.execute(() => sleep(1000)));
      const result = await runWithFailingSibling(() => inner.execute(write));
      expect([getResultReason(result), write.callTimes.length]).toEqual(['not-idempotent', 1]);
    },
  );

  it('is retried if the inner call is idempotent', async () => {
    const read = createFlakyOperation(1);
    const result = await runWithFailingSibling(() => createPolicy({ idempotent: true }).execute(read));
    expect(getResultReason(result)).toBe('ok');
  });

  it('is retried if the inner call has ended without an observed effect', async () => {
    const operation = createFlakyOperation(1);
    expect(getResultReason(await runWithFailingSibling(() => createPolicy().execute(operation), 500))).toBe('ok');
  });
});

describe('RetryTimeoutError.cause', () => {
  it("is the inner call's last failure", async () => {
    const operation = createFailingOperation((attempt) => new Error(`failure ${attempt}`));
    const { error } = await runTimersAndTrack(
      createPolicy({ totalTimeout: 1000 }).execute(() => createPolicy().execute(operation)),
    );
    expect([error instanceof RetryTimeoutError, error.cause.message]).toEqual([true, 'failure 3']);
  });

  it('skips earlier timeouts', async () => {
    const first = new Error('first');
    const policy = createPolicy({ attemptTimeout: 100, idempotent: true });
    const { error } = await runTimersAndTrack(
      policy.execute(({ number }) => (number === 1 ? Promise.reject(first) : neverSettle())),
    );
    expect(error.cause).toBe(first);
  });
});

describe('attempt.remainingTime', () => {
  it.each([
    [{}, {}, Infinity],
    [{}, { attemptTimeout: 500 }, 400],
    [{}, { attemptTimeout: 500, totalTimeout: 300 }, 200],
    [{ totalTimeout: 250 }, { attemptTimeout: 500 }, 150],
    [{ attemptTimeout: 250 }, {}, 150],
  ])('with the outer options %j and the inner options %j is %d after 100 ms', async (outer, inner, expected) => {
    const read = (attempt) => sleep(100).then(() => attempt.remainingTime);
    const { value } = await runTimersAndTrack(createPolicy(outer).execute(() => createPolicy(inner).execute(read)));
    expect(value).toBe(expected);
  });

  it('ignores the deadline of an attempt that has ended', async () => {
    let result;
    const read = (attempt) => sleep(100).then(() => attempt.remainingTime);
    await runTimersAndTrack(
      createPolicy({ totalTimeout: 250 }).execute(() => void (result = trackPromise(createPolicy().execute(read)))),
    );
    expect(result.value).toBe(Infinity);
  });
});

it('gives free concurrency permits to calls that can still meet their deadline', async () => {
  const [outer, pool] = [createPolicy({ totalTimeout: 500 }), createPolicy({ concurrency: 2 })];
  const results: any[] = [];
  // The pool serves 40 calls a second, and 80 arrive.
  for (let count = 0; count < 400; count++) {
    results.push(trackPromise(outer.execute(() => pool.execute(() => sleep(50)))));
    await advanceTime(count % 2 ? 12 : 13);
  }
  await jest.runAllTimersAsync();
  expect(results.filter((result) => getResultReason(result) === 'ok').length).toBeGreaterThanOrEqual(200);
});

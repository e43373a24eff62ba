import { describe, expect, it, jest } from '@jest/globals';
import { getEventListeners } from 'node:events';
import { Readable } from 'node:stream';
import { from, Observable, of } from 'rxjs';
import { Retryable, RetryPolicy, RetrySignal } from '../../../lib/index.js';
import { createFailure, neverSettle } from '../../support/failures.js';
import { getStats } from '../../support/internals.js';
import {
  advanceTime,
  runTimersAndTrack,
  sleep,
  trackObservable,
  trackPromise,
  useFakeTimers,
} from '../../support/time.js';
import { getResultReason } from '../limiters/support.js';
import { forceGarbageCollection } from '../../support/collect-garbage.js';

useFakeTimers();

const createPolicy = (options = {}) => new RetryPolicy({ initialDelay: 100, jitter: 'none', ...options });

function createService(policy) {
  class Service {
    @Retryable(policy)
    async *generator(source, @RetrySignal() signal?) {
      return yield* source(signal);
    }

    @Retryable(policy)
    iterable(source, @RetrySignal() signal?): AsyncIterable<unknown> {
      return source(signal);
    }

    @Retryable(policy)
    observable(source, @RetrySignal() signal?): Observable<unknown> {
      return from(source(signal) as AsyncIterable<unknown>);
    }
  }
  return new Service();
}

/** Attempt n runs `scripts[n - 1]`: it waits for each number, throws each error, and yields each text. */
function createSource(...scripts) {
  async function* source(signal) {
    const script = scripts[source.signals.push(signal) - 1];
    try {
      for (const step of script) {
        if (step instanceof Error) throw step;
        if (typeof step === 'number') await (step === Infinity ? neverSettle() : sleep(step));
        else yield (source.yieldCount++, step);
      }
    } finally {
      source.closeCount++;
    }
  }
  source.signals = [] as AbortSignal[];
  source.yieldCount = source.closeCount = 0;
  return source;
}

describe.each(['generator', 'iterable', 'observable'])('a decorated %s method', (kind) => {
  const track = (policy, source, signal?) => trackObservable(from(createService(policy)[kind](source, signal)));
  const trackToEnd = async (policy, source) => {
    const result = track(policy, source);
    await jest.runAllTimersAsync();
    return result;
  };

  it('is retried before its first value', async () => {
    const result = await trackToEnd(createPolicy(), createSource([createFailure('transient')], ['a', 'b']));
    expect(result).toMatchObject({ state: 'resolved', values: ['a', 'b'], at: 100 });
  });

  it('gets neither a retry nor a fallback after its first value', async () => {
    const error = createFailure('transient');
    const result = await trackToEnd(createPolicy({ fallback: () => 'fallback' }), createSource(['a', error], ['b']));
    expect([result.values, result.error, getResultReason(result)]).toEqual([['a'], error, 'already-emitted']);
  });

  it('restarts after its first value with resetAttemptsAfter', async () => {
    const source = createSource(['a', createFailure('transient')], ['b']);
    expect((await trackToEnd(createPolicy({ resetAttemptsAfter: '1m' }), source)).values).toEqual(['a', 'b']);
  });

  it.each([
    ['a value', () => 'fallback', ['fallback']],
    [
      'a stream of its own kind',
      () => (kind === 'observable' ? of('x', 'y') : createSource(['x', 'y'])(undefined)),
      ['x', 'y'],
    ],
  ])('delivers a fallback that returns %s', async (_description, fallback, expected) => {
    const result = await trackToEnd(
      createPolicy({ maxAttempts: 1, fallback }),
      createSource([createFailure('transient')]),
    );
    expect(result).toMatchObject({ state: 'resolved', values: expected });
  });

  it('fails when two values are more than idleTimeout apart, and aborts the signal', async () => {
    const source = createSource([5000, 'a', 900, 'b', Infinity]);
    const result = await trackToEnd(createPolicy({ idleTimeout: '1s' }), source);
    expect(result).toMatchObject({ values: ['a', 'b'], at: 6900, error: { limit: 'idleTimeout' } });
    expect(source.signals[0]!.aborted).toBe(true);
  });

  it('applies attemptTimeout and totalTimeout only until the first value', async () => {
    const policy = createPolicy({ attemptTimeout: 200, totalTimeout: 1000, idempotent: true });
    const result = await trackToEnd(policy, createSource([Infinity], ['a', 5000, 'b']));
    expect(result).toMatchObject({ state: 'resolved', values: ['a', 'b'] });
  });

  it.each([
    ['end', 1000],
    ['first-value', 0],
  ])('with releaseOn: %p, admits the next call after %d ms', async (releaseOn, expected) => {
    const policy = createPolicy({ concurrency: { limit: 1, releaseOn } });
    track(policy, createSource(['a', 1000, 'b']));
    await advanceTime(0);
    expect((await runTimersAndTrack(policy.execute(() => 'ok'))).at).toBe(expected);
    expect(getStats(policy).concurrency!.running).toBe(0);
  });

  it("ends with the reason of the caller's signal, and releases its permit", async () => {
    const [policy, controller, source] = [
      createPolicy({ concurrency: 1 }),
      new AbortController(),
      createSource(['a', 1000, 'b']),
    ];
    const result = track(policy, source, controller.signal);
    await advanceTime(500);
    controller.abort('stop');
    await jest.runAllTimersAsync();
    expect(result).toMatchObject({ values: ['a'], error: 'stop', at: 500 });
    expect([source.signals[0]!.aborted, source.closeCount, getStats(policy).concurrency!.running]).toEqual([
      true,
      1,
      0,
    ]);
  });
});

describe.each(['generator', 'iterable'])('the consumer of a decorated %s method', (kind) => {
  it('closes the source and releases the permit with break', async () => {
    const [policy, source] = [createPolicy({ concurrency: 1 }), createSource(['a', 'b', 'c'])];
    for await (const _value of createService(policy)[kind](source)) break;
    expect([source.yieldCount, source.closeCount]).toEqual([1, 1]);
    expect(getStats(policy)).toMatchObject({ openCalls: 0, concurrency: { running: 0 } });
  });

  it('is not read ahead of, and its own slowness is not idle time', async () => {
    const source = createSource(['a', 'b', 'c']);
    const iterator = createService(createPolicy({ idleTimeout: 100 }))[kind](source);
    await iterator.next();
    await advanceTime(5000);
    expect(source.yieldCount).toBe(1);
    expect(await Array.fromAsync(iterator)).toEqual(['b', 'c']);
  });

  it.each([
    ['a backoff', [createFailure('transient')], false],
    ['a stalled read', [Infinity], true],
  ])('ends %s with return()', async (_description, script, isAborted) => {
    const [policy, source] = [createPolicy(), createSource(script, ['a'])];
    const iterator = createService(policy)[kind](source);
    const read = trackPromise(iterator.next());
    await advanceTime(50);
    await iterator.return();
    await jest.runAllTimersAsync();
    expect([read.value.done, source.signals.map(({ aborted }) => aborted), getStats(policy).openCalls]).toEqual([
      true,
      [isAborted],
      0,
    ]);
  });

  it("passes values to the source with next(), and gets the source's return value", async () => {
    const iterator = createService(createPolicy())[kind](async function* () {
      return yield 'question';
    });
    await iterator.next();
    expect(await iterator.next('answer')).toEqual({ done: true, value: 'answer' });
  });
});

it('does not wrap the result of a method that is declared to return a stream class', () => {
  class Files {
    @Retryable()
    open(): Readable {
      return Readable.from(['a']);
    }
  }
  expect(new Files().open()).toBeInstanceOf(Readable);
});

describe("the caller's signal, after the call has resolved,", () => {
  it('aborts the signal of the winning attempt, also through nested calls and after garbage collection', async () => {
    const [controller, onAbort] = [new AbortController(), jest.fn()];
    const open = ({ signal }) => (signal.addEventListener('abort', onAbort), { isStream: true });
    const stream = await createPolicy().execute(({ signal }) => createPolicy().execute(open, { signal }), {
      signal: controller.signal,
    });
    await new Promise(setImmediate);
    forceGarbageCollection();
    controller.abort();
    expect([onAbort.mock.calls.length, stream]).toEqual([1, { isStream: true }]);
  });

  it('has no listeners, and does not keep attempts alive', async () => {
    const [policy, { signal }] = [createPolicy(), new AbortController()];
    const attempts: WeakRef<object>[] = [];
    const operation = (attempt) => (
      attempts.push(new WeakRef(attempt)),
      attempt.signal.addEventListener('abort', () => attempt),
      {}
    );
    for (let count = 0; count < 100; count++) await policy.execute(operation, { signal });
    await new Promise(setImmediate);
    forceGarbageCollection();
    expect(getEventListeners(signal, 'abort')).toEqual([]);
    expect(attempts.filter((attempt) => attempt.deref()).length).toBeLessThanOrEqual(1);
  });
});

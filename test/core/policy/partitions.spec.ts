import { describe, expect, it } from '@jest/globals';
import { defer, lastValueFrom, Observable, Subject } from 'rxjs';
import { backoffRetry, Retryable, RetryConfigError } from '../../../lib/index.js';
import { createFailingOperation, createFailure, createFlakyOperation, neverSettle } from '../../support/failures.js';
import { getResolvedPolicy } from '../../support/internals.js';
import {
  advanceTime,
  trackObservable,
  runTimersAndTrack,
  trackPromise,
  useFakeTimers,
  useSeededJitter,
} from '../../support/time.js';
import {
  startAndFlush,
  getResultReason,
  createPolicy,
  getStats,
  createSlowOperation,
  createArray,
} from '../limiters/support.js';

useFakeTimers();
useSeededJitter();

const MAX_PARTITIONS = 10_000;
const createPartitionedPolicy = (options = {}) => createPolicy({ partitionBy: (tenant) => tenant, ...options });
const countPartitions = (policy) => getResolvedPolicy(policy).state.getAllPartitions().length - 1;
const addPartitions = (policy, count = MAX_PARTITIONS) =>
  Promise.all(createArray(count, (index) => policy.execute(() => 'ok', { partition: `other ${index}` })));

function createDecoratedService(policy) {
  class Service {
    @Retryable(policy)
    async promise(_tenant, operation) {
      return operation();
    }

    @Retryable(policy)
    stream(_tenant, operation): Observable<unknown> {
      return defer(async () => operation());
    }
  }
  return new Service();
}

describe.each<[string, (policy, partition, operation) => Promise<unknown>]>([
  ['execute', (policy, partition, operation) => policy.execute(operation, { partition })],
  ['a promise method', (policy, partition, operation) => createDecoratedService(policy).promise(partition, operation)],
  [
    'an Observable method',
    (policy, key, operation) => lastValueFrom(createDecoratedService(policy).stream(key, operation)),
  ],
  [
    'backoffRetry',
    (policy, partition, operation) => lastValueFrom(defer<any>(operation).pipe(backoffRetry(policy, { partition }))),
  ],
])('through %s', (_name, call) => {
  const getReasonsForKeys = async (policy, keys) => {
    const results = keys.map((key) => trackPromise(call(policy, key, createFlakyOperation(0))));
    await advanceTime(0);
    return results.map(getResultReason);
  };

  it.each([
    [{ circuitBreaker: true }, createFailingOperation(), 'circuit-open'],
    [{ adaptiveThrottle: true }, createFailingOperation(), 'adaptive-throttle'],
    [{ concurrency: { limit: 20, queue: 0 } }, neverSettle, 'queue-full'],
    [{ shareRetryAfter: true }, createFailingOperation(() => createFailure('throttled', 5000)), 'pending'],
  ])('keeps separate %j state for each partition key', async (options, failingOperation, expected) => {
    const policy = createPartitionedPolicy(options);
    await startAndFlush(Promise.allSettled(createArray(20, () => call(policy, 'down', failingOperation))));
    expect(await getReasonsForKeys(policy, ['up', undefined])).toEqual(['ok', 'ok']);
    expect(await getReasonsForKeys(policy, Array(3).fill('down'))).toContain(expected);
  });

  it('keeps a separate budget for each partition key', async () => {
    const policy = createPartitionedPolicy({ maxAttempts: 2, budget: { strict: true, burst: 2, ratio: 0 } });
    const results = [...Array(10).fill('busy'), 'quiet'].map((key) =>
      trackPromise(call(policy, key, createFlakyOperation(1))),
    );
    await advanceTime(100);
    expect(results.slice(-2).map(getResultReason)).toEqual(['budget', 'ok']);
  });

  it.each([
    [7, ['7', 7n], [8, ' 7']],
    [undefined, [null], ['', 0, 'undefined']],
    ['', [''], [undefined]],
    ['k'.repeat(1024), ['k'.repeat(1024)], ['k'.repeat(1023)]],
  ])('maps equal keys to one partition (%#)', async (key, equalKeys, differentKeys) => {
    const policy = createPartitionedPolicy({ circuitBreaker: { minCalls: 1 } });
    await startAndFlush(call(policy, key, createFailingOperation()));
    expect(await getReasonsForKeys(policy, equalKeys)).toEqual(equalKeys.map(() => 'circuit-open'));
    expect(await getReasonsForKeys(policy, differentKeys)).toEqual(differentKeys.map(() => 'ok'));
  });

  it.each([[{ id: 'SECRET' }], [['SECRET']], [true], ['SECRET'.padEnd(1025)]])(
    'rejects an invalid key without printing it or running the operation (%#)',
    async (key) => {
      const operation = createFlakyOperation(0);
      const { error } = await runTimersAndTrack(call(createPartitionedPolicy(), key, operation));
      expect(error).toBeInstanceOf(RetryConfigError);
      expect(error.message).toMatch(/^Retry policy "p": a partition must be .* 1024 characters\. Return an id/);
      expect(error.message).not.toContain('SECRET');
      expect(operation.callTimes).toEqual([]);
    },
  );
});

describe('partition eviction', () => {
  it('keeps at most 10,000 partitions, and evicts the least recently used', async () => {
    const policy = createPartitionedPolicy({ circuitBreaker: { minCalls: 1 } });
    const callWithKey = async (partition, operation = createFlakyOperation(0)) =>
      getResultReason(await startAndFlush(policy.execute(operation, { partition })));
    for (const key of ['used', 'unused', 'used']) await callWithKey(key, createFailingOperation());
    await addPartitions(policy, MAX_PARTITIONS - 1);
    expect([await callWithKey('used'), await callWithKey('unused')]).toEqual(['circuit-open', 'ok']);
    await addPartitions(policy, 2 * MAX_PARTITIONS);
    expect(countPartitions(policy)).toBe(MAX_PARTITIONS);
  });

  it('retains an evicted partition while it has in-flight calls, so that its concurrency limit holds', async () => {
    const policy = createPartitionedPolicy({ concurrency: 1 });
    const operation = createSlowOperation(100);
    for (const partition of ['returns', 'ends']) trackPromise(policy.execute(operation, { partition }));
    await addPartitions(policy);
    expect(countPartitions(policy)).toBe(MAX_PARTITIONS + 2);
    trackPromise(policy.execute(operation, { partition: 'returns' }));
    expect(countPartitions(policy)).toBe(MAX_PARTITIONS + 1);
    await advanceTime(200);
    expect(operation.callTimes).toEqual([0, 0, 100]);
    expect(countPartitions(policy)).toBe(MAX_PARTITIONS);
  });

  it('retains an evicted partition while a stream that has emitted holds its concurrency permit', async () => {
    const policy = createPartitionedPolicy({ concurrency: 1 });
    const [feed, operation] = [new Subject(), createFlakyOperation(0)];
    for (const partition of ['returns', 'ends']) trackObservable(feed.pipe(backoffRetry(policy, { partition })));
    feed.next(1);
    await addPartitions(policy);
    await startAndFlush(policy.execute(operation, { partition: 'returns' }));
    await advanceTime(100);
    feed.complete();
    await advanceTime(0);
    expect([operation.callTimes, countPartitions(policy)]).toEqual([[100], MAX_PARTITIONS]);
  });

  it('uses the current partition of its key when a long-lived Observable fails after eviction', async () => {
    const policy = createPartitionedPolicy({ maxAttempts: 2, circuitBreaker: { minCalls: 1 } });
    const feed = new Subject();
    const result = trackObservable(feed.pipe(backoffRetry(policy, { partition: 'feed' })));
    feed.next(1);
    await addPartitions(policy);
    await startAndFlush(policy.execute(createFailingOperation(), { partition: 'feed' }));
    feed.error(new Error('boom'));
    await advanceTime(100);
    expect(getResultReason(result)).toBe('circuit-open');
  });
});

it('sums the running and queued calls of all partitions in stats', () => {
  const policy = createPolicy({ concurrency: 1 });
  for (const partition of ['a', 'a', 'b', 'b', 'b']) trackPromise(policy.execute(neverSettle, { partition }));
  expect(getStats(policy)).toMatchObject({ openCalls: 5, concurrency: { running: 2, queued: 3 } });
});

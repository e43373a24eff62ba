import { describe, expect, it } from '@jest/globals';
import { createFailingOperation, createFailure, neverSettle } from '../support/failures.js';
import { startApplicationWithPolicy } from '../support/policies.js';
import { trackObservable, useFakeTimers } from '../support/time.js';

useFakeTimers();

async function startWithOpenCircuits(...partitions) {
  const { policy, retry } = await startApplicationWithPolicy({ maxAttempts: 1, circuitBreaker: { minCalls: 2 } });
  const call = (partition, operation: any = () => 'ok') =>
    policy.execute(operation, { partition }).catch((error) => error.reason ?? 'failed');
  const fail = (partition) =>
    call(
      partition,
      createFailingOperation(() => createFailure('transient')),
    );
  for (const partition of [...partitions, ...partitions]) await fail(partition);
  return { retry, call, fail };
}

describe('RetryService.getPartitionStats', () => {
  it('returns the state of each partition', async () => {
    const { retry, call } = await startWithOpenCircuits('https://a.example');
    void call(7, neverSettle);
    const statsByKey = Object.fromEntries(retry.getPartitionStats(' Mail ').map((stats) => [stats.partition, stats]));
    expect(Object.keys(statsByKey)).toHaveLength(3);
    expect(statsByKey).toMatchObject({
      undefined: { policy: 'mail', openCalls: 0, failuresInARow: 0, circuitBreaker: { state: 'closed' } },
      'https://a.example': { openCalls: 0, failuresInARow: 2, circuitBreaker: { state: 'open' } },
      7: { partition: '7', openCalls: 1, failuresInARow: 0, circuitBreaker: { state: 'closed' } },
    });
  });
});

describe('RetryService.resetCircuit', () => {
  it('closes the circuit of one partition, reports that, and clears its failures', async () => {
    const { retry, call, fail } = await startWithOpenCircuits('a', 7);
    const events = trackObservable(retry.events$);
    expect(retry.resetCircuit('mail', 7)).toBe(1);
    expect(events.values).toEqual([{ type: 'breaker', policy: 'mail', state: 'closed' }]);
    expect([await call('a'), await fail(7), await call(7)]).toEqual(['circuit-open', 'failed', 'ok']);
  });

  it('closes the circuits of all partitions without a key', async () => {
    const { retry, call } = await startWithOpenCircuits('a', 'b', undefined);
    expect([retry.resetCircuit('mail'), retry.resetCircuit('mail')]).toEqual([3, 0]);
    expect([await call('a'), await call('b'), await call(undefined)]).toEqual(['ok', 'ok', 'ok']);
  });

  it('creates no state for an unknown partition', async () => {
    const { retry } = await startWithOpenCircuits('a');
    expect(retry.resetCircuit('mail', 'unknown')).toBe(0);
    expect(retry.stats()).toMatchObject([{ partitions: 1, circuitBreaker: { state: 'open' } }]);
  });

  it('rejects a policy that has no circuit breaker', async () => {
    const { retry } = await startApplicationWithPolicy();
    expect(() => retry.resetCircuit('mail')).toThrow('"mail" has no circuitBreaker');
  });
});

it.each(['getPartitionStats', 'resetCircuit'])('%s lists the names for an unknown policy', async (method) => {
  const { retry } = await startApplicationWithPolicy();
  expect(() => retry[method]('mial')).toThrow(`${method}(): no policy is named "mial". Use one of: "mail".`);
});

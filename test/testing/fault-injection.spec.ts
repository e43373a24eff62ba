import { afterAll, beforeEach, describe, expect, it, jest } from '@jest/globals';
import { defer, EMPTY, lastValueFrom, toArray } from 'rxjs';
import { retryFetch } from '../../lib/http/index.js';
import { backoffRetry, classifyFailure, Retryable, RetryModule, RetryPolicy, RetryService } from '../../lib/index.js';
import { configureRetryForTests } from '../../lib/testing/index.js';
import { startApplication } from '../support/applications.js';
import { ENTRY_POINTS } from '../support/entry-points.js';
import { createFailure, createFlakyOperation, createHttpError } from '../support/failures.js';
import { captureWarnings } from '../support/logs.js';
import { getRejection } from '../support/outcome.js';
import { startApplicationWithPolicy } from '../support/policies.js';
import { advanceTime, useFakeTimers } from '../support/time.js';

const kit = configureRetryForTests();
useFakeTimers();
beforeEach(kit.reset);
afterAll(kit.restore);

const createPolicy = (options = {}) => new RetryPolicy({ name: 'mail', ...options });

describe.each(ENTRY_POINTS)('injectFailure, through %s', (_entryPoint, call) => {
  it('fails count attempts without running the operation', async () => {
    const operation = createFlakyOperation(0);
    kit.injectFailure('mail', { count: 2 });
    expect(await call(createPolicy(), operation)).toBe('ok');
    expect(operation.callTimes).toHaveLength(1);
    expect(kit.retries('mail')).toMatchObject([{ kind: 'transient' }, { kind: 'transient' }]);
  });

  it('fails an attempt as ambiguous after its operation ran, which is not retried', async () => {
    const operation = createFlakyOperation(0);
    kit.injectFailure('mail', { when: 'after' });
    expect(classifyFailure(await getRejection(call(createPolicy(), operation))).kind).toBe('ambiguous');
    expect(operation.callTimes).toHaveLength(1);
  });

  it('exposes the duplicate effect of an operation that is declared idempotent', async () => {
    const operation = createFlakyOperation(0);
    kit.injectFailure('mail', { when: 'after' });
    expect(await call(createPolicy({ idempotent: true }), operation)).toBe('ok');
    expect(operation.callTimes).toHaveLength(2);
  });

  it('classifies the given error like any other', async () => {
    const error = createHttpError(404);
    kit.injectFailure('mail', { error: createFailure('throttled', 7000) });
    kit.injectFailure('mail', { error, count: Infinity });
    expect(await getRejection(call(createPolicy({ jitter: 'none' }), createFlakyOperation(0)))).toBe(error);
    expect(kit.waits()).toEqual([7000]);
  });
});

describe('injectFailure', () => {
  it("keeps an operation's own error, and applies to the next attempt", async () => {
    const operation = createFlakyOperation(1, () => createFailure('transient'));
    kit.injectFailure('mail', { when: 'after' });
    await createPolicy({ idempotent: true }).execute(operation);
    expect(kit.retries().map(({ kind }) => kind)).toEqual(['transient', 'ambiguous']);
  });

  it('fails a stream that completes without a value', async () => {
    kit.injectFailure('mail', { when: 'after' });
    await expect(lastValueFrom(EMPTY.pipe(backoffRetry(createPolicy()), toArray()))).rejects.toThrow('injected');
  });

  it('delivers no value of an async generator from the attempt that it fails', async () => {
    class Feed {
      @Retryable({ policy: 'mail', idempotent: true }) async *read() {
        yield* [1, 2];
      }
    }
    kit.injectFailure('mail');
    kit.injectFailure('mail', { when: 'after' });
    expect(await Array.fromAsync(new Feed().read())).toEqual([1, 2]);
    expect(kit.retries()).toHaveLength(2);
  });

  it.each([
    ['before', 1],
    ['after', 2],
  ] as const)('fails a request of retryFetch %s it is sent', async (when, expected) => {
    const fetch = jest.fn(async () => new Response('ok'));
    kit.injectFailure('mail', { when });
    const response = await retryFetch(createPolicy(), { fetch })('http://127.0.0.1/prices');
    expect([await response.text(), fetch.mock.calls.length, kit.retries().length]).toEqual(['ok', expected, 1]);
  });

  it('selects a policy by object, by the name of its state or by Class.method, and no other', async () => {
    class Service {
      @Retryable() async run() {}
    }
    const [selected, other] = [new RetryPolicy(), new RetryPolicy()];
    for (const policy of [selected, 'Service.run', ' mail ']) kit.injectFailure(policy);
    await other.execute(() => {});
    expect(kit.retries()).toEqual([]);
    await selected.with({ maxAttempts: 2 }).execute(() => {});
    await new Service().run();
    await createPolicy()
      .with({ name: 'welcome-mail' })
      .execute(() => {});
    expect(kit.retries().map(({ policy }) => policy)).toEqual(['unnamed', 'Service.run', 'welcome-mail']);
  });

  it.each([{ count: 0 }, { count: 1.5 }, { when: 'during' }, { times: 2 }])('rejects %j', (options: any) => {
    expect(() => kit.injectFailure('mail', options)).toThrow(/^injectFailure\(\): /);
  });
});

describe('openCircuit', () => {
  it('opens the breaker of present and later partitions, which then recover', async () => {
    const { policy, retry } = await startApplicationWithPolicy({ circuitBreaker: { openFor: '1s' } });
    const call = (partition?) => policy.execute(() => 'ok', { partition }).catch((error) => error.reason);
    kit.openCircuit('mail');
    expect(retry.stats()).toMatchObject([{ circuitBreaker: { state: 'open' } }]);
    expect([await call(), await call('new')]).toEqual(['circuit-open', 'circuit-open']);
    await advanceTime(2000);
    expect([await call(), await call('new'), await call('new')]).toEqual(['ok', 'ok', 'ok']);
  });

  it('runs the fallback of a service that is created with new, until reset', async () => {
    class Prices {
      @Retryable({ policy: 'supplier', fallback: (_error, { reason }) => reason }) async load() {
        return 'live';
      }
    }
    kit.openCircuit('supplier');
    expect(await new Prices().load()).toBe('circuit-open');
    expect(await lastValueFrom(defer(async () => 'ok').pipe(backoffRetry('other')))).toBe('ok');
    kit.reset();
    expect(await new Prices().load()).toBe('live');
  });
});

describe('a misspelt name', () => {
  it('of an injected fault is reported at reset, which removes all faults', async () => {
    kit.injectFailure('mail', { count: 100 });
    kit.injectFailure('mial');
    kit.openCircuit('bd');
    await getRejection(createPolicy().execute(() => 'ok'));
    expect(await captureWarnings(kit.reset)).toEqual([
      'injectFailure() had no effect, because no call used the policy "mial".',
      'openCircuit() had no effect, because no call used the policy "bd".',
    ]);
    expect(await createPolicy({ maxAttempts: 1 }).execute(() => 'ok')).toBe('ok');
  });

  it('of a policy gets the defaults and one warning with the nearest name, only if RetryModule is imported', async () => {
    class Mailer {
      @Retryable('maill') async send(operation) {
        return operation();
      }
    }
    const imports = [RetryModule.forRoot({ policies: { database: {}, mail: {}, payments: {} } })];
    expect(await captureWarnings(() => new Mailer().send(() => {}))).toEqual([]);
    const warnings = await captureWarnings(async () => {
      for (let index = 0; index < 2; index++) {
        const app = await startApplication({ imports, providers: [Mailer] });
        expect(await app.get(Mailer).send(createFlakyOperation(3))).toBe('ok');
        app.get(RetryService).policy('maill');
      }
    });
    expect(warnings).toEqual([expect.stringMatching(/"maill" is not registered.* nearest registered name is "mail"/)]);
  });
});

import { describe, expect, it } from '@jest/globals';
import { from, isObservable, lastValueFrom } from 'rxjs';
import { Attempt, CurrentAttempt, getGiveUpInfo, Retryable, RetryPolicy, RetrySignal } from '../../lib/index.js';
import { createFailingOperation, createFlakyOperation, neverSettle } from '../support/failures.js';
import { captureWarnings } from '../support/logs.js';
import { sleep } from '../support/time.js';
import { decorate } from './decorate.js';

const shortDelay = { initialDelay: 0 };

describe('the kind of a method', () => {
  /** Has no declared return type, so its kind comes from its first result. */
  function inferred(options = {}) {
    class Service {
      @Retryable({ ...shortDelay, ...options }) run(
        body,
        @RetrySignal() _signal?,
        @CurrentAttempt() attempt?: Attempt,
      ) {
        return body(attempt);
      }
    }
    return new Service();
  }

  it('is a promise when that is declared, even if the method throws before returning one', async () => {
    class Service {
      calls = 0;
      @Retryable(shortDelay) run(): Promise<number> {
        if (++this.calls === 1) throw new Error('boom');
        return Promise.resolve(this.calls);
      }
    }
    expect(await new Service().run()).toBe(2);
  });

  it.each([
    ['a promise', (start) => start(), (result) => result instanceof Promise && result],
    [
      'a lazy thenable',
      (start) => ({ then: (...next) => start().then(...next) }),
      (result) => result instanceof Promise && result,
    ],
    ['an Observable', (start) => from(start()), (result) => isObservable(result) && lastValueFrom(result)],
  ])('is detected from %s, whose call is the first attempt', async (_kind, wrap, read) => {
    const service = inferred();
    for (let call = 0; call < 2; call++) {
      const operation = createFlakyOperation(1);
      const attempts: Attempt[] = [];
      expect(await read(service.run((attempt) => (attempts.push(attempt), wrap(operation))))).toBe('ok');
      expect(operation.callTimes).toHaveLength(2);
      expect(attempts.map(({ number }) => number)).toEqual([1, 2]);
      expect(attempts[1]!.idempotencyKey).toBe(attempts[0]!.idempotencyKey);
    }
  });

  it('calls the method again for a second subscriber to that first Observable', async () => {
    let calls = 0;
    const stream = inferred().run(() => from([++calls]));
    expect([await lastValueFrom(stream), await lastValueFrom(stream)]).toEqual([1, 2]);
  });

  it('applies timeouts and concurrency to that first call', async () => {
    const service = inferred({ concurrency: { limit: 1, queue: 0 }, attemptTimeout: 5 });
    let first;
    const results = await Promise.allSettled([
      service.run((attempt) => ((first = attempt), neverSettle())),
      service.run(createFlakyOperation(0)),
    ]);
    expect(results).toMatchObject([{ reason: { name: 'RetryTimeoutError' } }, { reason: { reason: 'queue-full' } }]);
    expect(first.signal.aborted).toBe(true);
  });

  it('never reports that first call as rejected, since it has run', async () => {
    const policy = new RetryPolicy({ maxAttempts: 1, circuitBreaker: { minCalls: 1 } });
    await policy.execute(createFailingOperation()).catch(() => {});
    const service = inferred({ policy });
    expect(await service.run(createFlakyOperation(0))).toBe('ok');
    await expect(service.run(createFlakyOperation(0))).rejects.toMatchObject({ reason: 'circuit-open' });
  });

  it('stays unknown after a plain value or a throw, which pass through with one warning', async () => {
    const service = inferred();
    const warnings = await captureWarnings(() => {
      expect(service.run(() => 5)).toBe(5);
      expect(() => service.run(() => JSON.parse('{'))).toThrow(SyntaxError);
    });
    expect(warnings).toEqual([expect.stringMatching(/^Service\.run is not retried.*Make it async/)]);
    expect(await service.run(createFlakyOperation(1))).toBe('ok');
  });

  it('is rejected when the method cannot be retried', () => {
    const Untyped = Retryable as any;
    const declarations = [
      () => {
        class Service {
          @Untyped() run(): number {
            return 1;
          }
        }
        return Service;
      },
      () => {
        class Service {
          @Untyped() *run() {}
        }
        return Service;
      },
    ];
    for (const declare of declarations) expect(declare).toThrow(/^Service\.run: .*a Promise or an Observable/);
  });
});

describe('its options', () => {
  const declare = (options) => () =>
    decorate(
      class Mailer {
        async send() {}
      },
      'send',
      [Retryable(options)],
    );

  it.each([
    [{ maxAtempts: 3 }, /^Mailer\.send: unknown option 'maxAtempts'/],
    [{ policy: 'db', budget: false }, /^Mailer\.send: budget cannot be overridden/],
    [undefined, /^Mailer\.send: .*circular import/],
    [{ policy: undefined }, /circular import/],
    [3, /policy must be a name/],
  ])('%j are rejected when the class is declared', (options, message) => {
    expect(declare(options)).toThrow(message);
  });

  it('label it Class.method, and keep `this` and the arguments', async () => {
    class Mailer {
      host = 'smtp';
      @Retryable(shortDelay) async send(...args) {
        throw new Error(`${this.host} ${args.length}`);
      }
    }
    const error: any = await new Mailer().send(1, undefined).catch((thrown) => thrown);
    expect(error.message).toBe('smtp 2');
    expect(getGiveUpInfo(error)?.policy).toBe('Mailer.send');
  });

  it("give partitionBy the method's arguments and instance", async () => {
    class Api {
      region = 'eu';
      @Retryable({
        concurrency: { limit: 1, queue: 0 },
        partitionBy(this: Api, tenant) {
          return `${this.region}/${tenant}`;
        },
      })
      async get(_tenant) {
        await sleep(0);
      }
    }
    const results = await Promise.allSettled(['a', 'b', 'a'].map((tenant) => new Api().get(tenant)));
    expect(results.map(({ status }) => status)).toEqual(['fulfilled', 'fulfilled', 'rejected']);
  });
});

import { describe, expect, it } from '@jest/globals';
import { applyDecorators, Get, Injectable, SetMetadata } from '@nestjs/common';
import { defer, lastValueFrom, Observable } from 'rxjs';
import { CurrentAttempt, NoRetry, Periodic, Retryable, RetryModule, RetrySignal } from '../../lib/index.js';
import { startApplication } from '../support/applications.js';
import { createFailingOperation } from '../support/failures.js';
import { advanceTime, useFakeTimers } from '../support/time.js';

useFakeTimers();

const THREE_ATTEMPTS = { maxAttempts: 3, initialDelay: 1 };

async function countAttempts(call: (operation) => unknown) {
  const operation = createFailingOperation();
  Promise.resolve(call(operation)).catch(() => {});
  await advanceTime(100);
  return operation.callTimes.length;
}

describe('@Retryable() on a class', () => {
  class Base {
    async inherited(operation) {
      return operation();
    }
    @NoRetry() async excludedInBase(operation) {
      return operation();
    }
    @Retryable({ maxAttempts: 9 }) async decoratedInBase(operation) {
      return operation();
    }
  }

  @Retryable(THREE_ATTEMPTS)
  class Client extends Base {
    async asyncMethod(operation) {
      return operation();
    }
    @Get() declaredPromise(operation): Promise<unknown> {
      return operation();
    }
    @Get() declaredObservable(operation): Observable<unknown> {
      return defer(operation);
    }
    undeclared(operation) {
      return operation();
    }
    @NoRetry() async excluded(operation) {
      return operation();
    }
    override async excludedInBase(operation) {
      return operation();
    }
    override async decoratedInBase(operation) {
      return operation();
    }
    @Retryable({ maxAttempts: 2, initialDelay: 1 }) async ownDecorator(operation) {
      return operation();
    }
    async callsAnother(operation) {
      return this.asyncMethod(operation);
    }
    async onModuleInit(operation) {
      return operation();
    }
    async beforeApplicationShutdown(operation) {
      return operation();
    }
    async getAttemptNumber(@CurrentAttempt() attempt?) {
      return attempt.number;
    }
    @Get() getName(): string {
      return 'client';
    }
    get unavailable() {
      throw new Error('The decorator must not read a getter');
    }
  }

  it.each([
    ['asyncMethod', 3],
    ['declaredPromise', 3],
    ['decoratedInBase', 3],
    ['callsAnother', 3],
    ['ownDecorator', 2],
    ['undeclared', 1],
    ['inherited', 1],
    ['excluded', 1],
    ['excludedInBase', 1],
    ['onModuleInit', 1],
    ['beforeApplicationShutdown', 1],
  ])('runs %s %i times', async (method, expected) => {
    expect(await countAttempts((operation) => new Client()[method](operation))).toBe(expected);
  });

  it('retries a method that is declared to return an Observable', async () => {
    expect(await countAttempts((operation) => lastValueFrom(new Client().declaredObservable(operation)))).toBe(3);
  });

  it('keeps synchronous methods, route metadata and parameter decorators', async () => {
    expect(new Client().getName()).toBe('client');
    expect(Reflect.getMetadata('path', Client.prototype.declaredPromise)).toBe('/');
    expect(await new Client().getAttemptNumber()).toBe(1);
  });

  it('uses a named policy inside applyDecorators, and stops start-up for an unknown name', async () => {
    @applyDecorators(Injectable(), Retryable('mail') as ClassDecorator, SetMetadata('role', 'client'))
    class Mailer {
      async send(operation) {
        return operation();
      }
    }
    const start = (policies) => startApplication({ imports: [RetryModule.forRoot({ policies })], providers: [Mailer] });
    const app = await start({ mail: THREE_ATTEMPTS });
    expect(await countAttempts((operation) => app.get(Mailer).send(operation))).toBe(3);
    await expect(start({})).rejects.toThrow('Mailer.send uses the retry policy "mail"');
  });

  it('skips a periodic job that has its own policy, so that attempts do not multiply', async () => {
    @Retryable(THREE_ATTEMPTS)
    class Jobs {
      @Periodic('1h', { policy: {} }) async withPolicy(operation) {
        return operation();
      }
      @Periodic('1h') async withoutPolicy(operation) {
        return operation();
      }
    }
    expect(await countAttempts((operation) => new Jobs().withPolicy(operation))).toBe(1);
    expect(await countAttempts((operation) => new Jobs().withoutPolicy(operation))).toBe(3);
  });

  it.each([{ idempotent: true }, { policy: 'db', idempotent: 'true' }])('rejects %j', (options: any) => {
    class Orders {
      async create() {}
    }
    expect(() => Retryable(options)(Orders)).toThrow('Orders: idempotent cannot be set on a class');
  });

  it('rejects a class with no method that is known to be asynchronous', () => {
    class Orders {
      create() {
        return Promise.resolve();
      }
    }
    expect(() => Retryable()(Orders)).toThrow(/^Orders: .* has none\. Make a method async/);
  });
});

describe('a misplaced decorator', () => {
  class Orders {}
  const { prototype } = Orders;

  describe.each([
    ['@Retryable()', Retryable()],
    ['@NoRetry()', NoRetry()],
    ['@Periodic()', Periodic('1s')],
  ])('%s', (name, decorator: any) => {
    it.each([
      ['a property, even one that holds an arrow function', undefined],
      ['a getter or a setter', { get: () => 1 }],
      ['a parameter', 0],
    ])('says that it cannot decorate %s', (target, descriptor) => {
      expect(() => decorator(prototype, 'load', descriptor)).toThrow(`Orders.load: ${name} cannot decorate ${target}`);
    });

    it('names the compiler option if it is applied as a standard decorator', () => {
      expect(() => decorator(async () => {}, { kind: 'method', name: 'load' })).toThrow('experimentalDecorators');
    });
  });

  it.each([NoRetry(), Periodic('1s')])('says that it cannot decorate a class (%#)', (decorator: any) => {
    expect(() => decorator(Orders)).toThrow(/^Orders: @\w+\(\) cannot decorate a class/);
  });

  it('says that @Retryable needs parentheses', () => {
    expect(() => (Retryable as any)(prototype, 'load', { value: async () => {} })).toThrow('needs parentheses');
  });

  it('says that @RetrySignal() is for a parameter', () => {
    expect(() => (RetrySignal() as any)(prototype, 'load', {})).toThrow(
      '@RetrySignal() is for a parameter of a method',
    );
  });
});

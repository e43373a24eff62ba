import { describe, expect, it } from '@jest/globals';
import { Injectable, Module, Scope } from '@nestjs/common';
import { Retryable, RetryModule, RetryPolicy, RetryService } from '../../lib/index.js';
import { startApplication } from '../support/applications.js';
import { createFlakyOperation } from '../support/failures.js';

describe('start-up stops', () => {
  @Injectable()
  class MailPolicy extends RetryPolicy {
    constructor() {
      super({ name: 'mail' });
    }
  }
  const using = (policy) => {
    class Mailer {
      @Retryable(policy) async send() {}
    }
    return Mailer;
  };
  @Module({ providers: [MailPolicy] })
  class DuplicateModule {}
  const createRoot = (options?) => RetryModule.forRoot(options ?? { policies: { mail: {} } });

  it.each([
    [
      'a misspelt name',
      () => ({ imports: [createRoot()], providers: [using('mial')] }),
      /^Mailer\.send .*"mial".*one of: "mail"/,
    ],
    [
      'one on a controller',
      () => ({ imports: [createRoot()], controllers: [using('Mail')] }),
      /^Mailer\.send .*"Mail"/,
    ],
    [
      'one on a value',
      () => ({ imports: [createRoot()], providers: [{ provide: 'x', useValue: new (using('mial'))() }] }),
      /^Mailer\.send/,
    ],
    [
      'one in request scope',
      () => ({ imports: [createRoot()], providers: [{ provide: 'x', useClass: using('mial'), scope: Scope.REQUEST }] }),
      /^Mailer\.send/,
    ],
    [
      'one given to RetryService',
      () => ({
        imports: [createRoot()],
        providers: [{ provide: 'x', inject: [RetryService], useFactory: (retry) => retry.policy('mial') }],
      }),
      /^RetryService\.policy\(\) .*"mial"/,
    ],
    [
      'a class that is not provided',
      () => ({ imports: [createRoot()], providers: [using(MailPolicy)] }),
      /List MailPolicy in the providers/,
    ],
    [
      'a request-scoped policy',
      () => ({
        imports: [createRoot({})],
        providers: [using(MailPolicy), { provide: MailPolicy, useClass: MailPolicy, scope: Scope.REQUEST }],
      }),
      /with the default scope/,
    ],
    [
      'a name that is taken',
      () => ({ imports: [createRoot()], providers: [MailPolicy] }),
      /Two retry policies are named "mail"/,
    ],
    [
      'a class in two modules',
      () => ({ imports: [createRoot({}), DuplicateModule], providers: [MailPolicy] }),
      /list it in one and export it/,
    ],
    ['a second forRoot', () => ({ imports: [createRoot(), createRoot()] }), /called twice/],
    [
      'a forRootAsync beside forRoot',
      () => ({ imports: [createRoot(), RetryModule.forRootAsync({ useFactory: () => ({}) })] }),
      /called twice/,
    ],
    ['a forRootAsync with no source', () => ({ imports: [RetryModule.forRootAsync({})] }), /exactly one of useFactory/],
    [
      'bad async options',
      () => ({ imports: [RetryModule.forRootAsync({ useFactory: () => ({ policies: { db: { maxAttempts: 0 } } }) })] }),
      /^Retry policy "db": maxAttempts/,
    ],
    [
      'options outside defaults',
      () => ({ imports: [createRoot({ maxAttempts: 3 })] }),
      /unknown option 'maxAttempts'.*defaults/,
    ],
    ['a list of policies', () => ({ imports: [createRoot({ policies: [] })] }), /options by name/],
    [
      'a policy with two names',
      () => ({ imports: [createRoot({ policies: { a: { name: 'b' } } })] }),
      /its key is its name/,
    ],
    [
      'delays that clash once merged',
      () => ({ imports: [createRoot({ defaults: { maxDelay: '1s' }, policies: { db: { initialDelay: '2s' } } })] }),
      /"db": initialDelay/,
    ],
    [
      'those at a call site',
      () => ({ imports: [createRoot()], providers: [using({ initialDelay: '1m' })] }),
      /"Mailer\.send": initialDelay/,
    ],
  ])('for %s', async (_what, metadata, message) => {
    await expect((async () => startApplication(metadata()))()).rejects.toMatchObject({
      name: 'RetryConfigError',
      message: expect.stringMatching(message),
    });
  });

  it.each([{ name: 'x' }, { idempotent: true }, { fallback: () => 0 }, { retryOnResult: () => true }])(
    'for %p in defaults',
    (defaults) => {
      expect(() => createRoot({ defaults })).toThrow(
        `RetryModule defaults: ${Object.keys(defaults)[0]} describes one operation`,
      );
    },
  );

  it('but not for an alias, a derived policy or unnamed ones', async () => {
    const providers = [
      MailPolicy,
      using('mail'),
      { provide: 'alias', useExisting: MailPolicy },
      { provide: 'again', inject: [MailPolicy], useFactory: (policy) => policy },
      { provide: 'derived', inject: [MailPolicy], useFactory: (policy) => policy.with({ idempotent: true }) },
      ...['a', 'b'].map((provide) => ({ provide, useValue: new RetryPolicy() })),
    ];
    const retry = (await startApplication({ imports: [createRoot({})], providers })).get(RetryService);
    expect(await retry.policy(' mail ').execute(createFlakyOperation(0))).toBe('ok');
    expect(() => retry.policy('mial')).toThrow('"mial"');
  });
});

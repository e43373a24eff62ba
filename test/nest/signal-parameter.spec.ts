import { describe, expect, it, jest } from '@jest/globals';
import { lastValueFrom, Observable, of } from 'rxjs';
import { backoffRetry, Retryable, RetrySignal } from '../../lib/index.js';

function createMailer(work) {
  class Mailer {
    @Retryable() async promise(_to, @RetrySignal() _signal?) {
      return work();
    }
    @Retryable() stream(_to, @RetrySignal() _signal?): Observable<unknown> {
      return of(work());
    }
    @Retryable() inferred(_to, @RetrySignal() _signal?) {
      return Promise.resolve(work());
    }
  }
  return new Mailer();
}

describe.each([
  [
    'Mailer.promise: argument 2, the @RetrySignal() parameter,',
    (work, signal) => createMailer(work).promise('a', signal),
  ],
  [
    'Mailer.stream: argument 2, the @RetrySignal() parameter,',
    (work, signal) => lastValueFrom(createMailer(work).stream('a', signal)),
  ],
  [
    'Mailer.inferred: argument 2, the @RetrySignal() parameter,',
    async (work, signal) => createMailer(work).inferred('a', signal),
  ],
  [
    'backoffRetry: signal',
    async (work, signal) =>
      lastValueFrom(new Observable((to) => of(work()).subscribe(to)).pipe(backoffRetry({}, { signal }))),
  ],
])('%s', (description, call) => {
  it.each([
    ['an index from map()', 0, 'is of type number'],
    ['text', 'SECRET', 'is of type string'],
    ['options', { signal: 'SECRET' }, 'is of type object'],
    ['a controller', new AbortController(), 'is an AbortController'],
  ])('rejects %s before any work, without showing it', async (_what, value, cause) => {
    const work = jest.fn();
    const error: any = await call(work, value).catch((thrown) => thrown);
    expect(error).toMatchObject({
      name: 'RetryConfigError',
      message: expect.stringContaining(`${description} ${cause}`),
    });
    expect(error.message).not.toContain('SECRET');
    expect(work).not.toHaveBeenCalled();
  });

  it.each([
    ['undefined', undefined],
    ['null', null],
    ['a signal', new AbortController().signal],
    ["a polyfill's signal", Object.assign(new EventTarget(), { aborted: false })],
  ])('accepts %s', async (_what, value) => {
    expect(await call(() => 'ok', value)).toBe('ok');
  });
});

import { describe, expect, it } from '@jest/globals';
import { Retryable } from '../../../lib/index.js';
import { neverSettle } from '../../support/failures.js';
import { countAttempts, runCall, sendWithFetch, startStatusServer, throwAfter } from './support.js';

describe('an inner call that the failed attempt did not await', () => {
  const startAndThrow = (operation, options?) => () => {
    void runCall(operation, options);
    return throwAfter(Promise.resolve());
  };

  it.each([
    ['fast path', {}],
    ['state machine', { concurrency: 5 }],
  ])('prevents the retry while it runs on the %s', async (_path, options) => {
    expect(await countAttempts(startAndThrow(neverSettle, options))).toBe(1);
  });

  it('allows the retry if it is idempotent', async () => {
    expect(await countAttempts(startAndThrow(neverSettle, { idempotent: true }))).toBe(4);
  });

  it('allows the retry once it has ended without an effect', async () => {
    expect(await countAttempts(startAndThrow(() => 'ok'))).toBe(4);
  });
});

describe('a decorated generator that was created outside the attempt that reads it', () => {
  function createGenerator(operation, options = {}) {
    class Service {
      @Retryable(options)
      async *generate() {
        for (;;) yield await operation();
      }
    }
    return new Service().generate();
  }

  it.each([
    ['first', 0],
    ['second', 1],
  ])('counts the POST of its %s read as an effect of that attempt', async (_read, earlierReadCount) => {
    const { url } = await startStatusServer();
    const generator = createGenerator(() => sendWithFetch(`${url}/201`));
    if (earlierReadCount > 0) await generator.next();
    expect(await countAttempts(() => throwAfter(generator.next()))).toBe(1);
    await generator.return(undefined);
  });

  it('hides its POST if it is idempotent', async () => {
    const { url } = await startStatusServer();
    const generator = createGenerator(() => sendWithFetch(`${url}/201`), { idempotent: true });
    expect(await countAttempts(() => throwAfter(generator.next()))).toBe(4);
    await generator.return(undefined);
  });
});

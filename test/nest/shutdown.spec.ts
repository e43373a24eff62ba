import { describe, expect, it, jest } from '@jest/globals';
import { Module } from '@nestjs/common';
import { LazyModuleLoader } from '@nestjs/core';
import { concat, NEVER, of } from 'rxjs';
import { backoffRetry, getGiveUpInfo, Periodic, Retryable, RetryModule, RetryService } from '../../lib/index.js';
import { compileModule, startApplication } from '../support/applications.js';
import { ENTRY_POINTS } from '../support/entry-points.js';
import { createFailingOperation, createFlakyOperation, neverSettle } from '../support/failures.js';
import {
  advanceTime,
  trackObservable,
  runTimersAndTrack,
  sleep,
  trackPromise,
  useFakeTimers,
} from '../support/time.js';

useFakeTimers();

describe('shutdown', () => {
  async function application(options = {}, providers: any[] = []) {
    const root = RetryModule.forRoot({ policies: { db: { initialDelay: '10m', maxDelay: '10m', ...options } } });
    const app = await startApplication({ imports: [root], providers });
    return { app, policy: app.get(RetryService).policy('db') };
  }

  it.each(ENTRY_POINTS)(
    'ends a retry delay through %s with the last error, and later calls get one attempt',
    async (_name, call) => {
      const { app, policy } = await application();
      const waiting = trackPromise(call(policy, createFailingOperation()));
      await advanceTime(1000);
      await app.close();
      expect(waiting).toMatchObject({ error: new Error('boom'), at: 1000 });
      expect(getGiveUpInfo(waiting.error)).toMatchObject({ reason: 'shutdown', attempts: 1 });
      expect(jest.getTimerCount()).toBe(0);

      expect(await call(policy, createFlakyOperation(0))).toBe('ok');
      expect(getGiveUpInfo(await call(policy, createFailingOperation()).catch((error) => error))).toMatchObject({
        reason: 'shutdown',
        attempts: 1,
      });
    },
  );

  it('leaks no timer after a long delay, an open breaker and a job that was added later', async () => {
    const { app, policy } = await application({ circuitBreaker: { minCalls: 1, openFor: '1h' } });
    const work = createFlakyOperation(0);
    class Sync {
      @Periodic('1s', { spread: 'phase' }) run() {
        return work();
      }
    }
    @Module({ providers: [Sync] })
    class Lazy {}
    await app.get(LazyModuleLoader).load(() => Lazy);
    const waiting = trackPromise(policy.execute(createFailingOperation()));
    await advanceTime(3000);
    expect(app.get(RetryService).stats()).toMatchObject([{ openCalls: 1, circuitBreaker: { state: 'open' } }]);
    expect(jest.getTimerCount()).toBe(2);

    await app.close();
    expect(waiting).toMatchObject({ error: new Error('boom'), at: 3000 });
    expect(getGiveUpInfo(waiting.error)).toMatchObject({ reason: 'shutdown', attempts: 1 });
    expect(jest.getTimerCount()).toBe(0);
    expect(work.callTimes).toHaveLength(3);
  });

  it('can be started by RetryService, and reaches a hook that hangs and the fallback', async () => {
    const { app, policy } = await application({
      initialDelay: 0,
      beforeRetry: neverSettle,
      fallback: (_error, { reason }) => reason,
    });
    const waiting = trackPromise(policy.execute(createFailingOperation()));
    await advanceTime(10);
    app.get(RetryService).shutdown();
    await advanceTime(0);
    expect(waiting.value).toBe('shutdown');
  });

  it("ends retry delays before a user's onModuleDestroy that awaits one", async () => {
    class Flusher {
      pending;
      @Retryable('db') async flush() {
        throw new Error('boom');
      }
      async onModuleDestroy() {
        await this.pending;
      }
    }
    const { app } = await application({}, [Flusher]);
    const flusher = app.get(Flusher);
    flusher.pending = flusher.flush().catch(getGiveUpInfo);
    await advanceTime(0);
    await app.close();
    expect(await flusher.pending).toMatchObject({ reason: 'shutdown' });
  });

  it("lets a running attempt finish before users' hooks close what it needs", async () => {
    const pool = { isOpen: true, onModuleDestroy: () => (pool.isOpen = false) };
    const { app, policy } = await application({}, [{ provide: 'pool', useValue: pool }]);
    const running = trackPromise(policy.execute(() => sleep(2000).then(() => pool.isOpen)));
    expect((await runTimersAndTrack(app.close())).at).toBe(2000);
    expect(running.value).toBe(true);
  });

  it.each([
    [undefined, 3000],
    ['1s', 1000],
  ])('with shutdownTimeout %p waits %i ms for an attempt that hangs', async (shutdownTimeout, at) => {
    const app = await compileModule({ imports: [RetryModule.forRoot({ shutdownTimeout, policies: { db: {} } })] });
    trackPromise(app.get(RetryService).policy('db').execute(neverSettle));
    expect((await runTimersAndTrack(app.close())).at).toBe(at);
  });

  it('ends under fake timers that nobody advances', async () => {
    const app = await startApplication({
      imports: [RetryModule.forRoot({ shutdownTimeout: 1, policies: { db: {} } })],
    });
    const hanging = trackPromise(app.get(RetryService).policy('db').execute(neverSettle));
    await app.close();
    expect(hanging.state).toBe('pending');
  });

  it('does not wait for a stream that has emitted', async () => {
    const { app, policy } = await application();
    trackObservable(concat(of(1), NEVER).pipe(backoffRetry(policy)));
    expect((await runTimersAndTrack(app.close())).at).toBe(0);
  });

  it("does not affect another application's retry delays", async () => {
    const [first, second] = [await application(), await application()];
    const waiting = trackPromise(second.policy.execute(createFailingOperation()));
    await advanceTime(0);
    await first.app.close();
    expect(waiting.state).toBe('pending');
  });
});

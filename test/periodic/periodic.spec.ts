import { describe, expect, it, jest } from '@jest/globals';
import { Injectable, Scope } from '@nestjs/common';
import { finalize, NEVER } from 'rxjs';
import { Periodic, Retryable, RetryPolicy } from '../../lib/index.js';
import { compileModule, startApplication } from '../support/applications.js';
import { createFailingOperation, createFailure, createFlakyOperation, neverSettle } from '../support/failures.js';
import { useEvents, captureWarnings } from '../support/logs.js';
import { advanceTime, runTimersAndTrack, sleep, useFakeTimers, useSeededJitter } from '../support/time.js';
import { createJobClass, root, run, sinceFirst } from './support.js';

useFakeTimers();
useSeededJitter();
const events = useEvents();

describe('@Periodic', () => {
  it('starts at bootstrap, runs once in each period, and stops at shutdown', async () => {
    const work = createFlakyOperation(0);
    const app = await compileModule({ imports: [root()], providers: [createJobClass(work, { spread: undefined })] });
    await advanceTime(10_000);
    await app.init();
    await advanceTime(4999);
    await app.close();
    expect(work.callTimes.map((time) => Math.floor(time / 1000))).toEqual([10, 11, 12, 13, 14]);
    expect(jest.getTimerCount()).toBe(0);
  });

  it('never overlaps, and merges the runs that it missed into one', async () => {
    const starts: number[] = [];
    await run(() => starts.push(performance.now()) === 1 && sleep(3500));
    await advanceTime(5999);
    expect(sinceFirst(starts)).toEqual([0, 3500, 4000, 5000]);
  });

  it.each([
    ['rejects', createFailingOperation()],
    ['throws', () => JSON.parse('{')],
  ])('reports a run that %s, does not retry it, and keeps its schedule', async (_how, work) => {
    await run(work, { name: 'sync' });
    await advanceTime(2999);
    expect(events('fault')).toMatchObject(Array(3).fill({ policy: 'sync', source: 'run' }));
    expect(events('retry')).toEqual([]);
  });

  it('retries with a policy, while the next delay is within the period', async () => {
    const attempts: number[][] = [];
    const work = (_signal, { number }) => (attempts.push([number, performance.now()]), createFailingOperation()());
    await run(work, { policy: { policy: 'api', initialDelay: '20s', maxDelay: '5m', maxAttempts: 9 } }, '50s');
    await advanceTime(110_000);
    const first = attempts.slice(0, 4);
    expect(first.map(([number]) => number)).toEqual([1, 2, 3, 1]);
    expect(sinceFirst(first.map(([, time]) => time))).toEqual([0, 20_000, 60_000, 60_000]);
    expect(events('give-up')[0]).toMatchObject({ policy: 'api', reason: 'period', attempts: 3 });
  });

  it('honours Retry-After, and retries what an inner policy gave up on', async () => {
    const work = createFlakyOperation(2, () => createFailure('throttled', 5000));
    const inner = new RetryPolicy({ maxAttempts: 2, jitter: 'none' });
    await run(() => inner.execute(work), { policy: 'api' }, '1m');
    await advanceTime(70_000);
    expect(sinceFirst(work.callTimes.slice(0, 3))).toEqual([0, 5000, 10_000]);
  });

  it.each([undefined, 'api'])('with policy %p aborts a running job at shutdown, and awaits it', async (policy) => {
    const work = (signal) => new Promise((resolve) => signal.addEventListener('abort', () => resolve(sleep(300))));
    const app = await run(work, { policy });
    await advanceTime(1000);
    expect((await runTimersAndTrack(app.close())).at).toBe(1300);
    expect(events('fault')).toEqual([]);
  });

  it('awaits a job that ignores its signal for a bounded time, and starts no missed run', async () => {
    const work = jest.fn(() => sleep(60_000));
    const app = await run(work);
    await advanceTime(3000);
    expect((await runTimersAndTrack(app.close())).at).toBe(6000);
    expect(work).toHaveBeenCalledTimes(1);
  });

  it('subscribes to an Observable until shutdown', async () => {
    const teardown = jest.fn();
    const app = await run(() => NEVER.pipe(finalize(teardown)));
    await advanceTime(5000);
    expect(teardown).not.toHaveBeenCalled();
    await app.close();
    expect(teardown).toHaveBeenCalledTimes(1);
  });

  it('keeps running after an attempt that timed out and hangs', async () => {
    const work = jest.fn(() => Promise.resolve()).mockImplementationOnce(neverSettle);
    await run(work, { policy: { attemptTimeout: 100 } });
    await advanceTime(2999);
    expect(work).toHaveBeenCalledTimes(3);
  });

  it('works with @Retryable in either order, and passes no argument that was not declared', async () => {
    const calls: unknown[] = [];
    const work = async (...args) => (calls.push(args) <= 2 ? createFailingOperation()() : undefined);
    class Both {
      @Periodic('1h') @Retryable() async above(...args) {
        return work(...args);
      }
      @Retryable() @Periodic('1h') async below(...args) {
        return work(...args);
      }
    }
    await startApplication({ imports: [root()], providers: [Both] });
    await advanceTime(3_599_999);
    expect(calls).toEqual([[], [], [], []]);
  });

  it('runs once for a provider behind several tokens, and for an inherited or a replaced schedule', async () => {
    const work = createFlakyOperation(0);
    const Sync = createJobClass(work);
    class WorkerSubclass extends Sync {}
    class Slower extends Sync {
      @Periodic('2s') override run() {
        return work();
      }
    }
    const aliases = [
      { provide: 'alias', useExisting: Sync },
      { provide: 'again', inject: [Sync], useFactory: (sync) => sync },
    ];
    await startApplication({ imports: [root()], providers: [Sync, WorkerSubclass, Slower, ...aliases] });
    await advanceTime(9999);
    expect(work.callTimes).toHaveLength(10 + 10 + 5);
  });

  it('runs once when two applications start from one testing module', async () => {
    const work = createFlakyOperation(0);
    const module = await run(work);
    await module.createNestApplication({ logger: false }).init();
    await advanceTime(2999);
    await module.close();
    expect(work.callTimes).toHaveLength(3);
    expect(jest.getTimerCount()).toBe(0);
  });

  it.each([null, undefined])('has no job when a factory turns its provider off with %p', async (nothing) => {
    await startApplication({
      imports: [root()],
      providers: [{ provide: createJobClass(neverSettle), useFactory: () => nothing }],
    });
    expect(jest.getTimerCount()).toBe(0);
  });

  it('warns when there is no RetryModule to run it', async () => {
    const warnings = await captureWarnings(() => startApplication({ providers: [createJobClass(neverSettle)] }));
    expect(warnings).toEqual(['The periodic jobs of Sync need RetryModule.forRoot() in the root module to run.']);
  });
});

describe('start-up stops', () => {
  @Injectable({ scope: Scope.REQUEST })
  class Session {}
  @Injectable()
  class Repository {
    constructor(readonly session: Session) {}
  }
  @Injectable()
  class Report {
    constructor(readonly repository: Repository) {}
    @Periodic('1m') send() {}
  }

  it.each([
    [
      'a request-scoped dependency two levels down',
      [Session, Repository, Report],
      /Report\.send cannot run.*request-scoped/,
    ],
    [
      'a transient provider',
      [{ provide: 'x', useClass: createJobClass(neverSettle), scope: Scope.TRANSIENT }],
      /Sync\.run cannot run/,
    ],
    [
      'two jobs of one name',
      [createJobClass(neverSettle), createJobClass(neverSettle)],
      /Two periodic jobs are named "Sync\.run"/,
    ],
    ['a misspelt policy', [createJobClass(neverSettle, { policy: 'apu' })], /Sync\.run uses the retry policy "apu"/],
  ])('for %s', async (_what, providers, message) => {
    await expect(startApplication({ imports: [root()], providers })).rejects.toThrow(message);
  });

  it('for a bad period or option', () => {
    expect(() => createJobClass(neverSettle, {}, 'often')).toThrow(/^Sync\.run: period is 'often'/);
    expect(() => createJobClass(neverSettle, { jitter: 'full' })).toThrow(/^Sync\.run: unknown option 'jitter'/);
  });
});

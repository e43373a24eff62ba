import { describe, expect, it } from '@jest/globals';
import { AsyncLocalStorage } from 'node:async_hooks';
import { RetryPolicy } from '../../lib/index.js';
import { ApplicationState } from '../../lib/nest/application-state.js';
import { ENTRY_POINTS } from '../support/entry-points.js';
import { createFailingOperation, createFlakyOperation, createHttpError } from '../support/failures.js';
import { useEvents } from '../support/logs.js';
import { startApplicationWithPolicy } from '../support/policies.js';
import { advanceTime, trackObservable, runTimersAndTrack, useFakeTimers } from '../support/time.js';

useFakeTimers();

const TWO_ATTEMPTS = { maxAttempts: 2, jitter: 'none' };

describe('events', () => {
  const published = useEvents();

  it.each(ENTRY_POINTS)('of %s reach events$ and the diagnostics channel alike', async (_face, call) => {
    const { policy, retry } = await startApplicationWithPolicy(TWO_ATTEMPTS);
    const { values } = trackObservable(retry.events$);
    const error = createHttpError(503, 'get', { 'retry-after': '2' });
    await runTimersAndTrack(call(policy, () => Promise.reject(error)));
    const failure = { policy: 'mail', kind: 'throttled', status: 503, retryAfter: 2000, error };
    expect(values).toMatchObject([
      { type: 'retry', attempt: 1, delay: 2000, ...failure },
      { type: 'give-up', attempts: 2, reason: 'max-attempts', ...failure },
    ]);
    expect([...published('retry'), ...published('give-up')]).toEqual(values);
  });

  it('report breaker changes, rejections, directives and hook errors, but no success', async () => {
    const onGiveUp = ({ attempts }) => attempts > 0 && Promise.reject(new Error('observer'));
    const options = { maxAttempts: 1, circuitBreaker: { minCalls: 1, openFor: '1s' }, onGiveUp };
    const { policy, retry, control } = await startApplicationWithPolicy(options);
    const { values } = trackObservable(retry.events$);
    await runTimersAndTrack(policy.execute(createFailingOperation()));
    await runTimersAndTrack(policy.execute(createFlakyOperation(0)));
    await advanceTime(2000);
    await policy.execute(createFlakyOperation(0));
    await policy.execute(createFlakyOperation(0));
    control.lift(control.apply({ policy: 'mail', pause: '1s' }).id);
    expect(values).toMatchObject([
      { type: 'breaker', policy: 'mail', state: 'open' },
      { type: 'give-up' },
      { type: 'fault', source: 'onGiveUp' },
      { type: 'refusal', reason: 'circuit-open' },
      { type: 'breaker', state: 'half-open' },
      { type: 'breaker', state: 'closed' },
      { type: 'directive', action: 'applied', source: 'local', policy: 'mail' },
      { type: 'directive', action: 'lifted', source: 'local', policy: 'mail' },
    ]);
  });

  it('stay in their application on events$, while the channel has those of the whole process', async () => {
    const [{ retry }, other] = [await startApplicationWithPolicy(), await startApplicationWithPolicy()];
    const { values } = trackObservable(retry.events$);
    await runTimersAndTrack(other.policy.execute(createFlakyOperation(1)));
    await runTimersAndTrack(new RetryPolicy({ name: 'alone' }).execute(createFlakyOperation(1)));
    expect(values).toEqual([]);
    expect(published('retry')).toMatchObject([{ policy: 'mail' }, { policy: 'alone' }]);
  });

  it("come in their call's own async context", async () => {
    const { policy, retry } = await startApplicationWithPolicy(TWO_ATTEMPTS);
    const [storage, seen] = [new AsyncLocalStorage(), [] as unknown[]];
    retry.events$.subscribe((event: any) => seen.push([storage.getStore(), event.error.message]));
    const call = (name) => storage.run(name, () => policy.execute(() => Promise.reject(new Error(name))));
    await runTimersAndTrack(Promise.allSettled([call('a'), call('b')]));
    storage.disable();
    expect(seen.map(String).sort()).toEqual(['a,a', 'a,a', 'b,b', 'b,b']);
  });

  it('reach the other listeners, and do not affect the call, when a listener throws', async () => {
    const { app, policy, retry } = await startApplicationWithPolicy();
    app.get(ApplicationState).runtime.subscribe(() => {
      throw new Error('listener');
    });
    const { values } = trackObservable(retry.events$);
    expect((await runTimersAndTrack(policy.execute(createFlakyOperation(1)))).value).toBe('ok');
    expect(values).toMatchObject([{ type: 'fault', source: 'listener' }, { type: 'retry' }]);
  });
});

it('creates no events once logging is off and the last subscriber has unsubscribed', async () => {
  const { app, retry } = await startApplicationWithPolicy({}, [], { logging: false });
  const { runtime } = app.get(ApplicationState);
  const { subscription } = trackObservable(retry.events$);
  expect(runtime.hasListeners).toBe(true);
  subscription.unsubscribe();
  expect(runtime.hasListeners).toBe(false);
});

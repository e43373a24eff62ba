import { asyncScheduler, Subscription } from 'rxjs';
// Reading `delegate` costs nothing, whereas the public `asyncScheduler.now()` reads the wall clock.
import { dateTimestampProvider } from 'rxjs/internal/scheduler/dateTimestampProvider';
import type { Clock, Timer } from '../core/runtime/clock.js';

/** Returns a clock that follows RxJS's virtual time inside `TestScheduler.run()`, and is `clock` at all other times. */
export function followVirtualTime(clock: Clock): Clock {
  /** Virtual time starts at 0. The offset keeps a policy's earlier timestamps in the past. */
  const offsets = new WeakMap<object, number>();
  const getVirtualTime = (scheduler: { now(): number }): number =>
    scheduler.now() + offsets.getOrInsertComputed(scheduler, () => Math.ceil(clock.now()));
  const createSetter =
    (method: 'setTimer' | 'setDelay'): Clock['setTimer'] =>
    (delayMs, callback, argument) =>
      dateTimestampProvider.delegate
        ? (asyncScheduler.schedule(() => callback(argument), delayMs) as Timer)
        : clock[method](delayMs, callback, argument);
  return {
    now: () => (dateTimestampProvider.delegate ? getVirtualTime(dateTimestampProvider.delegate) : clock.now()),
    setTimer: createSetter('setTimer'),
    setDelay: createSetter('setDelay'),
    clearTimer: (timer) => (timer instanceof Subscription ? timer.unsubscribe() : clock.clearTimer(timer)),
  };
}

import timers from 'node:timers';
import { type Clock, systemClock } from '../core/runtime/clock.js';
import type { RuntimeServices } from '../core/runtime/runtime-services.js';
import { followVirtualTime } from '../rxjs/virtual-time-clock.js';

const MAX_DELAYS_PER_TURN = 1000;

/** Read now, before a test can fake it. */
const { setImmediate: realSetImmediate } = timers;

/** Returns services under which no call waits. A strict budget never waits, so it still applies. */
export function createSkippingServices(): Pick<RuntimeServices, 'clock' | 'requestRetry'> {
  return {
    clock: followVirtualTime(createSkippingClock()),
    requestRetry: (budget, call) => (budget.isStrict ? budget.request(call) : call.retry()),
  };
}

/**
 * Returns a clock that ends each delay in a promise callback, which fake timers do not replace. Those callbacks run
 * before all I/O, so after many delays the others wait for the next turn of the event loop: an endless retry must not
 * block what it is waiting for.
 */
function createSkippingClock(): Clock {
  const pendingDelays = new WeakSet<object>();
  let skippedCount = 0;
  let nextTurn: Promise<void> | undefined;
  const waitForNextTurn = async (): Promise<void> => {
    await new Promise((resolve) => realSetImmediate(resolve));
    skippedCount = 0;
    nextTurn = undefined;
  };
  return {
    ...systemClock,
    setDelay(_delayMs, callback, argument) {
      const timer = {};
      pendingDelays.add(timer);
      const turn = skippedCount++ < MAX_DELAYS_PER_TURN ? Promise.resolve() : (nextTurn ??= waitForNextTurn());
      void turn.then(() => pendingDelays.delete(timer) && callback(argument));
      return timer;
    },
    clearTimer(timer) {
      if (!pendingDelays.delete(timer)) systemClock.clearTimer(timer);
    },
  };
}

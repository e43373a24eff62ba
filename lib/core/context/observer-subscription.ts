import { type ChannelListener, subscribe, unsubscribe } from 'node:diagnostics_channel';
import timers from 'node:timers';
import { getGlobalState } from '../../util/global-state.js';
import { captureContext } from './scope.js';

const IDLE_CHECK_INTERVAL_MS = 5000;

/** Read now, before a test can fake them. */
const { setInterval, clearInterval } = timers;

// eslint-disable-next-line @typescript-eslint/no-explicit-any -- each listener declares the message of its channel
export type ChannelListeners = Readonly<Record<string, (message: any) => void>>;

interface ObserverSubscription {
  /** Registers listeners by the name of their diagnostics channel. A channel keeps its first listener. */
  register(listeners: ChannelListeners): void;
  /** An attempt has started. */
  retain(): void;
  release(): void;
}

/**
 * Subscribes only while attempts occur. An idle process then pays nothing for its other requests, and jest, which
 * shares the channels between test files, can collect a finished file.
 */
function createSubscription(): ObserverSubscription {
  const listenersByChannel = new Map<string, ChannelListener>();
  // The timer must not keep the context of the first attempt alive.
  const context = captureContext();
  let openAttemptCount = 0;
  let hasReleased = false;
  let timer: NodeJS.Timeout | undefined;

  const stopIfIdle = (): void => {
    // A whole interval must pass without an attempt, because a failed attempt's requests can start after it has ended.
    const isIdle = openAttemptCount === 0 && !hasReleased;
    hasReleased = false;
    if (!isIdle) return;
    clearInterval(timer);
    timer = undefined;
    for (const [name, listener] of listenersByChannel) unsubscribe(name, listener);
  };
  const start = (): void => {
    timer = setInterval(stopIfIdle, IDLE_CHECK_INTERVAL_MS).unref();
    for (const [name, listener] of listenersByChannel) subscribe(name, listener);
  };
  return {
    register(listeners) {
      for (const [name, listener] of Object.entries(listeners)) {
        if (listenersByChannel.has(name)) continue;
        listenersByChannel.set(name, listener);
        if (timer) subscribe(name, listener);
      }
    },
    retain() {
      openAttemptCount++;
      if (!timer) context.runInAsyncScope(start);
    },
    release() {
      openAttemptCount--;
      hasReleased = true;
    },
  };
}

export const observerSubscription = getGlobalState('observer-subscription', createSubscription);

export interface Timer {
  /** Lets the process exit while the timer is pending. */
  unref?(): unknown;
}

/** The source of time for one runtime. All values are milliseconds. */
export interface Clock {
  /** Monotonic time. */
  now(): number;
  /** Starts a timeout. The test kit never skips it. */
  setTimer<T>(delayMs: number, callback: (argument: T) => void, argument: T): Timer;
  /** Starts a backoff or a `Retry-After` delay. The test kit may skip it. */
  setDelay<T>(delayMs: number, callback: (argument: T) => void, argument: T): Timer;
  clearTimer(timer: Timer): void;
}

/** Looks the globals up on each use, so that fake timers work. */
export const systemClock: Clock = {
  now: () => performance.now(),
  setTimer: (delayMs, callback, argument) => setTimeout(callback, delayMs, argument),
  setDelay: (delayMs, callback, argument) => setTimeout(callback, delayMs, argument),
  clearTimer(timer) {
    // Node destroys its list for a duration when the last timer in it is cleared, unless that timer is unreferenced.
    timer.unref?.();
    clearTimeout(timer as NodeJS.Timeout);
  },
};

/** The callbacks of the timers that `fetch` keeps for its idle connections. */
const FETCH_CALLBACK_NAMES = new Set(['onTick', 'onParserTimeout']);

/**
 * Returns the live set of pending timers created by the global `setTimeout`, including the unreferenced ones that
 * Node does not list. The soak's own timers come from `node:timers`, so they are excluded.
 */
export function watchTimers(): ReadonlySet<unknown> {
  const live = new Set<unknown>();
  const { setTimeout, clearTimeout } = globalThis;
  Object.assign(globalThis, {
    setTimeout(callback: (...args: unknown[]) => void, delay?: number, ...args: unknown[]): NodeJS.Timeout {
      if (FETCH_CALLBACK_NAMES.has(callback.name)) return setTimeout(callback, delay, ...args);
      const timer = setTimeout(() => {
        live.delete(timer);
        callback(...args);
      }, delay);
      live.add(timer);
      return timer;
    },
    clearTimeout(timer: NodeJS.Timeout | undefined): void {
      live.delete(timer);
      clearTimeout(timer);
    },
  });
  return live;
}

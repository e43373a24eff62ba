import { getGlobalState } from '../../util/global-state.js';

// The caller is the provider instance that needs a policy. During start-up it must not wait for a provider that depends
// on it. It is passed out of band, because the core's resolvers lie between it and the resolvers that wait.
const state = getGlobalState<{ caller?: object }>('startup-caller', () => ({}));

/** Runs `callback` synchronously, with `caller` as the result of `getStartupCaller()`. */
export function runAsCaller<T>(caller: object | undefined, callback: () => T): T {
  const previousCaller = state.caller;
  state.caller = caller;
  try {
    return callback();
  } finally {
    state.caller = previousCaller;
  }
}

export function getStartupCaller(): object | undefined {
  return state.caller;
}

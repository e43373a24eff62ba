import { DEFAULT_OPTIONS, type ParsedOptions, mergeOptions } from '../core/options/resolved-options.js';
import { ResolvedPolicy } from '../core/policy/resolved-policy.js';
import { runPromise } from '../core/execution/execute.js';
import { Runtime } from '../core/runtime/runtime.js';
import type { Strategy } from './fleet.js';

/** These are written for the application's own errors, results and arguments, and some have side effects. */
const NOT_SIMULATED: ParsedOptions = {
  retryOn: undefined,
  neverRetryOn: [],
  retryOnResult: undefined,
  beforeRetry: undefined,
  onRetry: undefined,
  onGiveUp: undefined,
  fallback: undefined,
};

/** Keeps simulated failures out of the application's logs and metrics. */
class SilentRuntime extends Runtime {
  override get hasListeners(): boolean {
    return false;
  }

  override emit(): void {}
}

export const NO_RETRY: Strategy = { name: 'no retry', createClient: () => (operation) => operation() };

/** The real engine. Simulated calls are idempotent, unless the policy says that they are not. */
export function createEngineStrategy(name: string, overrides: ParsedOptions): Strategy {
  const options = mergeOptions(DEFAULT_OPTIONS, { name, idempotent: true, ...overrides, ...NOT_SIMULATED });
  return {
    name,
    createClient: (services) => {
      const policy = ResolvedPolicy.create({}, options, new SilentRuntime({ ...services, hasSpareHeap: () => true }));
      return (operation) => runPromise(policy, { operation, signal: undefined });
    },
  };
}

export const PLAIN_BACKOFF = createEngineStrategy('plain backoff', { budget: false });

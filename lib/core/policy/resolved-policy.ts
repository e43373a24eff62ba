import {
  DEFAULT_OPTIONS,
  type ParsedOptions,
  mergeOptions,
  type ResolvedOptions,
} from '../options/resolved-options.js';
import { PolicyState } from './policy-state.js';
import { type Runtime, standaloneRuntime } from '../runtime/runtime.js';
import { isThenable } from '../callbacks.js';

/** A policy that is ready to run: its resolved options, and the state that they apply to. */
export class ResolvedPolicy {
  readonly runtime: Runtime;
  /** No option acts before or during a first attempt, so a `Call` is needed only after a failure. */
  readonly supportsFastPath: boolean;

  private constructor(
    readonly options: ResolvedOptions,
    readonly state: PolicyState,
  ) {
    this.runtime = state.runtime;
    this.supportsFastPath =
      state.defaultPartition.limiters.every((limiter) => limiter === state.defaultPartition.rateLimiter) &&
      options.attemptTimeout === Infinity &&
      options.totalTimeout === Infinity &&
      options.resetAttemptsAfter === Infinity &&
      options.idleTimeout === Infinity &&
      !options.hedging &&
      !options.retryOnResult;
  }

  /** Creates a policy with its own state. */
  static create(
    overrides: ParsedOptions,
    defaults: ResolvedOptions = DEFAULT_OPTIONS,
    runtime: Runtime = standaloneRuntime,
  ): ResolvedPolicy {
    const options = mergeOptions(defaults, overrides);
    return new ResolvedPolicy(options, new PolicyState(options, runtime));
  }

  /** Returns a policy that shares this one's state. */
  withOptions(overrides: ParsedOptions): ResolvedPolicy {
    return new ResolvedPolicy(mergeOptions(this.options, overrides), this.state);
  }

  /** Runs user code whose failure must not affect the call. A throw or a rejection is reported as an event. */
  invokeHookSafely<T>(source: string, run: () => T): T | undefined {
    const report = (error: unknown): void =>
      this.runtime.emit({ type: 'fault', policy: this.options.name, source, error });
    try {
      const result = run();
      if (isThenable(result)) result.then(undefined, report);
      return result;
    } catch (error) {
      report(error);
      return undefined;
    }
  }
}

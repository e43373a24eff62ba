import { type AbortTarget, addAbortTarget, removeAbortTarget } from './abort-targets.js';

/** Nested calls return the same result. A cached result may be returned without end, so its targets are limited. */
const MAX_TARGETS_PER_OWNER = 16;

/** For each signal, a dependent one that takes the listener, so that the caller's signal is left without any. */
const dependentSignals = new WeakMap<AbortSignal, AbortSignal>();
const targetsByOwner = new WeakMap<object, AbortTarget[]>();
const collectedTargets = new FinalizationRegistry<() => void>((remove) => remove());

/** Aborts `target` with `signal` for as long as one of `owners` is reachable. `signal` does not keep it alive. */
export function addWeakAbortTarget(signal: AbortSignal, target: AbortTarget, owners: readonly object[]): void {
  for (const owner of owners) {
    targetsByOwner.set(owner, [...(targetsByOwner.get(owner) ?? []), target].slice(-MAX_TARGETS_PER_OWNER));
  }
  const dependent = dependentSignals.getOrInsertComputed(signal, createDependentSignal);
  collectedTargets.register(target, addProxyTarget(dependent, new WeakRef(target)));
}

function createDependentSignal(signal: AbortSignal): AbortSignal {
  // `AbortSignal.any` rejects a polyfill.
  return signal instanceof AbortSignal ? AbortSignal.any([signal]) : signal;
}

/** A separate function, so that its closures cannot refer to the target. Returns a function that removes the proxy. */
function addProxyTarget(signal: AbortSignal, reference: WeakRef<AbortTarget>): () => void {
  const proxy: AbortTarget = { abort: (reason) => reference.deref()?.abort(reason) };
  addAbortTarget(signal, proxy);
  return () => removeAbortTarget(signal, proxy);
}

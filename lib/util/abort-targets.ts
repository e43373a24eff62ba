export interface AbortTarget {
  abort(reason: unknown): void;
}

/**
 * One listener serves all targets of a signal. A listener for each would trigger Node's leak warning, and
 * `addEventListener` takes time in proportion to the number of listeners.
 */
const targetsBySignal = new WeakMap<AbortSignal, Set<AbortTarget>>();

function abortTargets(this: AbortSignal): void {
  for (const target of targetsBySignal.get(this) ?? []) target.abort(this.reason);
}

export function addAbortTarget(signal: AbortSignal, target: AbortTarget): void {
  const targets = targetsBySignal.getOrInsertComputed(signal, () => new Set());
  if (targets.size === 0) signal.addEventListener('abort', abortTargets);
  targets.add(target);
}

export function removeAbortTarget(signal: AbortSignal, target: AbortTarget): void {
  const targets = targetsBySignal.get(signal);
  if (targets?.delete(target) && targets.size === 0) signal.removeEventListener('abort', abortTargets);
}

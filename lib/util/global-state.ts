/** Raise the version when the shape of a value changes, so that two releases in one process do not share it. */
const SLOT = Symbol.for('nestjs-safe-retry/global-state/1');

const values = ((globalThis as { [SLOT]?: Map<string, unknown> })[SLOT] ??= new Map<string, unknown>());

/** Returns the one value of `name` in this process, even if both the ESM and the CommonJS build are loaded. */
export function getGlobalState<T>(name: string, create: () => T): T {
  return values.getOrInsertComputed(name, create) as T;
}

import { getGlobalState } from '../util/global-state.js';

const APPLICATION = Symbol.for('nestjs-safe-retry/application');
const BINDABLE = Symbol.for('nestjs-safe-retry/bindable');

/** A property cannot be added to a frozen instance. */
const applicationsOfFrozenInstances = getGlobalState('frozen-instances', () => new WeakMap<object, object | null>());

/** Lets the instances of a class with decorated methods be bound to an application. */
export function makeBindable(prototype: object): void {
  if (BINDABLE in prototype) return;
  Object.defineProperties(prototype, {
    [BINDABLE]: { value: true },
    [APPLICATION]: {
      get(this: object) {
        return applicationsOfFrozenInstances.get(this);
      },
    },
  });
}

export function isBindable(instance: object): boolean {
  return BINDABLE in ((Object.getPrototypeOf(instance) as object | null) ?? {});
}

/** `null` records that `instance` is in no application. The property is not enumerable, so `toEqual` ignores it. */
export function setBoundApplication(instance: object, application: object | null): void {
  if (!Reflect.defineProperty(instance, APPLICATION, { value: application, configurable: true }))
    applicationsOfFrozenInstances.set(instance, application);
}

/** Returns the `ApplicationState` of `instance`, `null` if it is in no application, or undefined if that is not known. */
export function getBoundApplication(instance: object): object | null | undefined {
  return (instance as { [APPLICATION]?: object | null })[APPLICATION];
}

import { assertMethodTarget } from './decorator-target.js';

const EXCLUDED = Symbol.for('nestjs-safe-retry/excluded-from-class-policy');

/** An override of an excluded method is excluded too, because it usually has the same side effects. */
export function isExcludedFromClassPolicy(prototype: object, key: string | symbol): boolean {
  return Reflect.hasMetadata(EXCLUDED, prototype, key);
}

/** Excludes a method, and its overrides in subclasses, from the `@Retryable()` on its class. */
export function NoRetry(): MethodDecorator {
  return (target, key, descriptor) => {
    assertMethodTarget('@NoRetry()', target, key, descriptor);
    Reflect.defineMetadata(EXCLUDED, true, target, key);
  };
}

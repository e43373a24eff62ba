import { RetryConfigError } from '../../core/errors.js';
import { periodicMethods } from './periodic.decorator.js';
import { isExcludedFromClassPolicy } from './no-retry.decorator.js';

const LIFECYCLE_HOOKS = new Set<string | symbol>([
  'onModuleInit',
  'onApplicationBootstrap',
  'onModuleDestroy',
  'beforeApplicationShutdown',
  'onApplicationShutdown',
]);

/** Returns the keys of the methods that `@Retryable()` on the class `type` covers. */
export function selectClassMethods(
  type: { readonly name: string; readonly prototype: object },
  isAsynchronous: (method: unknown, key: string | symbol) => boolean,
): (string | symbol)[] {
  const { name, prototype } = type;
  const keys = Reflect.ownKeys(prototype).filter((key) => {
    const method: unknown = Object.getOwnPropertyDescriptor(prototype, key)!.value;
    // Symbol keys are protocols such as Symbol.asyncDispose, not calls to a dependency.
    const isCandidate = typeof key === 'string' && key !== 'constructor' && !LIFECYCLE_HOOKS.has(key);
    return isCandidate && typeof method === 'function' && isAsynchronous(method, key);
  });
  if (keys.length === 0) {
    throw new RetryConfigError(
      `${name}: @Retryable() on a class covers the async methods that the class itself declares, and it has none. ` +
        'Make a method async, or put @Retryable() on the method.',
    );
  }
  const jobsWithPolicy = periodicMethods.getForPrototype(prototype).filter(({ policy }) => policy);
  return keys.filter(
    (key) => !isExcludedFromClassPolicy(prototype, key) && !jobsWithPolicy.some((job) => job.key === key),
  );
}

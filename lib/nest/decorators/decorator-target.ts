import { RetryConfigError } from '../../core/errors.js';
import { formatMethodName } from './class-annotations.js';

/** Throws an error that names the restriction, unless the arguments that `decoratorName` received are those of a method. */
export function assertMethodTarget(decoratorName: string, target: unknown, key: unknown, descriptor: unknown): void {
  if (typeof key === 'object') {
    throw new RetryConfigError(
      `${decoratorName} was applied as a standard decorator. Set "experimentalDecorators": true in tsconfig.json.`,
    );
  }
  const label =
    key === undefined ? (target as { name: string }).name : formatMethodName(target as object, key as string | symbol);
  const problem = describeTarget(key, descriptor);
  if (problem) throw new RetryConfigError(`${label}: ${decoratorName} cannot decorate ${problem}`);
}

function describeTarget(key: unknown, descriptor: unknown): string | undefined {
  if (typeof descriptor === 'number') return 'a parameter. Put it on the method.';
  if (key === undefined) return 'a class. Put it on a method.';
  const { value, get, set } = (descriptor ?? {}) as Record<string, unknown>;
  if (get ?? set) return 'a getter or a setter. Declare a method instead.';
  if (typeof value === 'function') return undefined;
  return 'a property, even one that holds an arrow function. Declare a method instead.';
}

import type { Type } from '@nestjs/common';
import type { Subscribable } from 'rxjs';
import { RetryConfigError } from '../../core/errors.js';
import { isAsyncFunction } from '../../core/options/schemas.js';
import { ClassAnnotations, formatMethodName } from './class-annotations.js';
import { selectClassMethods } from './class-methods.js';
import { assertMethodTarget } from './decorator-target.js';
import { makeBindable } from '../instance-binding.js';
import { injectApplication } from '../inject-application.js';
import { RetryParameters } from './parameter.decorators.js';
import { type Method, type MethodKind, RetriedMethod } from './retried-method.js';
import { type RetryableOptions, MethodPolicyBinding } from '../method-policy-binding.js';

/** By shape, because TypeScript tells the `Observable` classes of two copies of RxJS apart. */
type AnyObservable = Subscribable<unknown> & { pipe: unknown };

/** Fits a class, or a method that returns a Promise, an Observable or an async iterable. */
export interface RetryableDecorator {
  (target: abstract new (...args: never[]) => unknown): void;
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- `unknown[]` would reject typed parameters
  <T extends (...args: any[]) => Promise<unknown> | AnyObservable | AsyncIterable<unknown>>(
    target: object,
    key: string | symbol,
    descriptor: TypedPropertyDescriptor<T>,
  ): void;
}

export const methodBindings = new ClassAnnotations<MethodPolicyBinding>('method-bindings');

const DECORATED = Symbol.for('nestjs-safe-retry/decorated');
const PLAIN_TYPES = new Set<unknown>([String, Number, Boolean, Array, BigInt, Symbol]);

function getDeclaredKind(method: unknown, declared: unknown, label: string): MethodKind | undefined {
  if (isAsyncFunction(method)) return 'promise';
  const tag = Object.prototype.toString.call(method);
  if (tag === '[object AsyncGeneratorFunction]') return 'generator';
  const isGenerator = tag === '[object GeneratorFunction]';
  if (typeof method !== 'function' || isGenerator || PLAIN_TYPES.has(declared)) {
    throw new RetryConfigError(
      `${label}: @Retryable() needs a method that returns a Promise or an Observable. Make it async.`,
    );
  }
  // By name, because jest's sandbox has a Promise of its own, and a client may have its own copy of RxJS.
  const name = (declared as { name?: string } | undefined)?.name;
  if (name === 'Promise') return 'promise';
  return name === 'Observable' ? 'observable' : undefined;
}

/** Routes, guards and OpenAPI find a handler by its metadata and its name. */
function copyMethodMetadata(wrapper: Method, method: Method): void {
  for (const key of Reflect.getMetadataKeys(method))
    Reflect.defineMetadata(key, Reflect.getMetadata(key, method), wrapper);
  Object.defineProperties(wrapper, { name: { value: method.name }, length: { value: method.length } });
}

function decorateMethod(target: object, key: string | symbol, descriptor: PropertyDescriptor, options: unknown): void {
  const label = formatMethodName(target, key);
  const method = descriptor.value as Method;
  const declared = Reflect.getMetadata('design:returntype', target, key) as { name?: string } | undefined;
  const kind = getDeclaredKind(method, declared, label);
  // TypeScript emits `Object` for an interface such as `AsyncIterable`.
  const mayReturnIterable = (declared?.name ?? 'Object') === 'Object';
  const binding = new MethodPolicyBinding(label, options);
  const retried = new RetriedMethod(method, binding, new RetryParameters(target, key), kind, mayReturnIterable);
  const wrapper: Method = function (...args) {
    return retried.call(this as object | undefined, args);
  };
  copyMethodMetadata(wrapper, method);
  descriptor.value = wrapper;
  if (typeof target === 'function') return;
  Reflect.defineMetadata(DECORATED, true, target, key);
  makeBindable(target);
  injectApplication(target);
  methodBindings.add(target, binding);
}

function decorateClass(type: Type<object>, options: unknown): void {
  const prototype = type.prototype as object;
  if (new MethodPolicyBinding(type.name, options).options.idempotent) {
    throw new RetryConfigError(
      `${type.name}: idempotent cannot be set on a class, because it would also apply to every method that is added ` +
        'later. Set it in @Retryable() on each method that is safe to repeat.',
    );
  }
  const isAsynchronous = (method: unknown, key: string | symbol): boolean => {
    try {
      return (
        getDeclaredKind(method, Reflect.getOwnMetadata('design:returntype', prototype, key), type.name) !== undefined
      );
    } catch {
      // The method is known to be synchronous.
      return false;
    }
  };
  for (const key of selectClassMethods(type, isAsynchronous)) {
    if (Reflect.hasOwnMetadata(DECORATED, prototype, key)) continue;
    const descriptor = Object.getOwnPropertyDescriptor(prototype, key)!;
    decorateMethod(prototype, key, descriptor, options);
    Object.defineProperty(prototype, key, descriptor);
  }
}

/**
 * Retries a method that returns a Promise, an Observable or an async iterable. A retry runs the whole method again, so
 * give it one side effect.
 *
 * On a class, it decorates each method of that class that is known to be asynchronous, except lifecycle hooks and
 * methods with `@NoRetry()` or their own `@Retryable()`.
 */
export function Retryable(...args: [] | [options: RetryableOptions]): RetryableDecorator {
  if ((args as unknown[]).length > 1) {
    throw new RetryConfigError('@Retryable takes at most one argument, and needs parentheses: write @Retryable().');
  }
  // An explicit `undefined` is a class from a circular import, so it must not select the defaults.
  const options = args.length === 0 ? {} : args[0];
  return (target: object, key?: string | symbol, descriptor?: PropertyDescriptor) => {
    if (key === undefined && descriptor === undefined) return decorateClass(target as Type<object>, options);
    assertMethodTarget('@Retryable()', target, key, descriptor);
    decorateMethod(target, key!, descriptor!, options);
  };
}

import { type Call, compileFunction, type Operation } from '../work.js';

export type Decorator = (prototype: never, key: string, descriptor: never) => unknown;
export type Service = new () => Record<string, (...args: unknown[]) => unknown>;

let serviceCount = 0;

/** Returns a new class whose methods `call0`, `call1` and so on each delegate to `operation`. */
export function createService(operation: Operation<unknown>, methods = 1): Service {
  const body = Array.from({ length: methods }, (_, i) => `call${i}(job, signal) { return operation(job, signal); }`);
  return compileFunction(`class Service${serviceCount++} { ${body.join(' ')} }`, { operation });
}

/** Applies `decorator` like the code that TypeScript emits. */
export function decorate(service: Service, decorator: Decorator, key = 'call0'): Service {
  const descriptor = Object.getOwnPropertyDescriptor(service.prototype, key)!;
  const replaced = decorator(service.prototype as never, key, descriptor as never) as PropertyDescriptor | undefined;
  Object.defineProperty(service.prototype, key, replaced ?? descriptor);
  return service;
}

export function createCaller<T>(instance: object, signal?: AbortSignal): Call<T> {
  const source = `function callOf${instance.constructor.name}(job) { return instance.call0(job${signal ? ', signal' : ''}); }`;
  return compileFunction(source, { instance, signal });
}

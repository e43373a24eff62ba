/** Applies decorators as if they were written in this order above `method`. */
export function decorate(type, method, decorators) {
  const descriptor = Object.getOwnPropertyDescriptor(type.prototype, method);
  Object.defineProperty(type.prototype, method, Reflect.decorate(decorators, type.prototype, method, descriptor));
}

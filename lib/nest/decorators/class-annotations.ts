import type { Provider } from '../container.js';

export function formatMethodName(target: object, key: string | symbol): string {
  return `${(typeof target === 'function' ? target : target.constructor).name}.${String(key)}`;
}

/** A list that decorators add to for each class, and that subclasses inherit. */
export class ClassAnnotations<T> {
  private readonly key: symbol;

  constructor(name: string) {
    this.key = Symbol.for(`nestjs-safe-retry/${name}`);
  }

  add(prototype: object, annotation: T): void {
    Reflect.defineMetadata(this.key, [...this.getForPrototype(prototype), annotation], prototype);
  }

  getForPrototype(prototype: object): readonly T[] {
    return (Reflect.getMetadata(this.key, prototype) as T[] | undefined) ?? [];
  }

  /** A scoped factory has no instance yet, but its token is often its class. */
  getForProvider({ metatype, inject, instance, token }: Provider): readonly T[] {
    const type = inject ? token : metatype;
    const prototype: unknown =
      typeof instance === 'object' && instance
        ? Object.getPrototypeOf(instance)
        : typeof type === 'function' && type.prototype;
    return prototype ? this.getForPrototype(prototype) : [];
  }
}

/** Objects that can be listed for as long as something else keeps them alive. */
export class IterableWeakSet<T extends object> {
  private readonly handles = new Set<WeakRef<T>>();
  /** The callback must not read `this`: it can run after jest has stripped the objects of a finished test file. */
  private readonly collected = new FinalizationRegistry<WeakRef<T>>(this.handles.delete.bind(this.handles));

  add(item: T): void {
    const handle = new WeakRef(item);
    this.handles.add(handle);
    this.collected.register(item, handle);
  }

  toArray(): T[] {
    return [...this.handles].flatMap((handle) => handle.deref() ?? []);
  }
}

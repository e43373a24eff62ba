import { type Node, Yallist } from 'yallist';

/** A double-ended queue that removes any item in constant time. */
export class WaitQueue<T> {
  private readonly items = new Yallist<T>();
  private readonly nodes = new Map<T, Node<T>>();

  get length(): number {
    return this.items.length;
  }

  get first(): T | undefined {
    return this.items.head?.value;
  }

  get last(): T | undefined {
    return this.items.tail?.value;
  }

  [Symbol.iterator](): Iterator<T> {
    return this.items[Symbol.iterator]();
  }

  push(item: T): void {
    this.items.push(item);
    this.nodes.set(item, this.items.tail!);
  }

  unshift(item: T): void {
    this.items.unshift(item);
    this.nodes.set(item, this.items.head!);
  }

  remove(item: T): void {
    const node = this.nodes.get(item);
    if (!node) return;
    this.nodes.delete(item);
    this.items.removeNode(node);
  }
}

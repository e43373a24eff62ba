/** Counts by name. */
export class Counters extends Map<string, number> {
  add(name: string): void {
    this.set(name, this.count(name) + 1);
  }

  count(...names: string[]): number {
    return names.reduce((sum, name) => sum + (this.get(name) ?? 0), 0);
  }

  override toString(): string {
    const sortedByCount = [...this].sort(([, a], [, b]) => b - a);
    return sortedByCount.map(([name, count]) => `${name} ${count.toLocaleString('en')}`).join(', ');
  }
}

import { RetryConfigError } from '../errors.js';
import type { Clock } from '../runtime/clock.js';
import type { ParsedDirective } from './directive.js';

export const MAX_DIRECTIVES = 1000;

export interface DirectiveEntry {
  readonly id: string;
  readonly directive: ParsedDirective;
  /** When it was applied, on the runtime's clock. */
  readonly since: number;
}

/** The active directives. An expired one is removed when it is next read, so expiry needs no timer. */
export class DirectiveRegistry {
  /** A field and not a getter, because every call reads it. */
  isEmpty = true;
  private readonly entries = new Map<string, DirectiveEntry>();

  constructor(private readonly services: { readonly clock: Clock }) {}

  /** Replaces the directive with this `id`. `ageMs` is how long it has already been active on another instance. */
  setDirective(id: string, directive: ParsedDirective, ageMs = 0): DirectiveEntry {
    if (!this.entries.has(id) && this.entries.size >= MAX_DIRECTIVES && this.getAll().length >= MAX_DIRECTIVES) {
      throw new RetryConfigError(
        `Cannot apply the directive: the limit of ${MAX_DIRECTIVES} active directives is reached. ` +
          'Remove one with RetryControl.lift(id).',
      );
    }
    const entry = { id, directive, since: this.services.clock.now() - ageMs };
    this.entries.set(id, entry);
    this.isEmpty = false;
    return entry;
  }

  remove(id: string): void {
    this.entries.delete(id);
    this.isEmpty = this.entries.size === 0;
  }

  get(id: string): DirectiveEntry | undefined {
    const entry = this.entries.get(id);
    if (!entry || this.getRemainingTtl(entry) > 0) return entry;
    this.remove(id);
    return undefined;
  }

  getAll(): DirectiveEntry[] {
    return [...this.entries.values()].filter(({ id }) => this.get(id));
  }

  /** Returns the directives for all policies, and those for the policy with this name. */
  findByPolicy(name: string | undefined): DirectiveEntry[] {
    return this.getAll().filter(({ directive: { policy } }) => policy === undefined || equalsIgnoreCase(policy, name));
  }

  /** Returns the milliseconds until `entry` expires. */
  getRemainingTtl({ directive, since }: DirectiveEntry): number {
    return since + directive.ttl - this.services.clock.now();
  }
}

/** Operators type the names in a directive by hand. */
export function equalsIgnoreCase(input: string, name: string | undefined): boolean {
  return input.toLowerCase() === name?.toLowerCase();
}

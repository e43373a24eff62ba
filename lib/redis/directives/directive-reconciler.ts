import type { DirectiveEntry } from '../../core/directives/directive-registry.js';
import type { ParsedDirective } from '../../core/directives/directive.js';
import type { Runtime } from '../../core/runtime/runtime.js';
import type { CompareAndSet, Snapshot } from './directive-store.js';
import { HISTORY_RETENTION_MS, parseEntry, serializeEntry, type StoredEntry } from './stored-entry.js';

/** How long an expired entry or a tombstone stays in Redis, for instances that have not read it yet. */
const ENDED_ENTRY_RETENTION_MS = 60_000;
/** An `appliedAt` further in the future is a typing error, not the effect of a failover to a server with a slower clock. */
const MAX_CLOCK_SKEW_MS = 60_000;
const MAX_REVISIONS = 10_000;

/** The latest state of one id that this instance knows. Without `directive` it is a tombstone. */
interface Revision extends StoredEntry {
  readonly appliedAt: number;
  readonly text: string;
  /** Whether it has been read from Redis, with no data loss since. */
  isStored: boolean;
  /** Its entry in the registry. If that is missing from the registry and has not expired, it was removed locally. */
  registryEntry?: DirectiveEntry;
}

interface ParseResult {
  readonly text: string;
  readonly entry?: StoredEntry;
  isReported?: boolean;
}

function isDeletable({ directive, appliedAt }: Revision, now: number): boolean {
  return now - appliedAt > (directive?.ttl ?? 0) + ENDED_ENTRY_RETENTION_MS;
}

/**
 * Merges this instance's directives with those in Redis: for each id, the revision with the latest `appliedAt` wins.
 * It compares states instead of replaying changes, so nothing queues during an outage, and repeating a write is harmless.
 */
export class DirectiveReconciler {
  /** Outlives the entries in Redis, so that an older entry which a snapshot restores is recognized as stale. */
  private readonly revisions = new Map<string, Revision>();
  private readonly parseCache = new Map<string, ParseResult>();

  constructor(private readonly runtime: Runtime) {}

  /** Updates the registry, and returns the writes that Redis needs. */
  reconcile({ now, hasLostData, entries }: Snapshot): CompareAndSet[] {
    for (const [id, revision] of this.revisions) {
      const isEvicted = this.revisions.size > MAX_REVISIONS && !revision.directive;
      if (isEvicted || now - revision.appliedAt > HISTORY_RETENTION_MS) this.revisions.delete(id);
      else if (hasLostData) revision.isStored = false;
    }
    for (const id of this.parseCache.keys()) if (!entries.has(id)) this.parseCache.delete(id);

    const localIds = this.runtime.directives.getAll().map(({ id }) => id);
    return [...new Set([...this.revisions.keys(), ...localIds, ...entries.keys()])].flatMap((id) => {
      const revision = this.recordLocalChange(id, now);
      const expected = entries.get(id);
      const replacement =
        expected === undefined
          ? this.mergeAbsentEntry(id, revision, now)
          : this.mergeEntry(id, expected, revision, now);
      return replacement === expected ? [] : { id, expected, replacement };
    });
  }

  /** Returns the current revision of `id`, which is a new one if the directive was applied or removed locally. */
  private recordLocalChange(id: string, now: number): Revision | undefined {
    const registryEntry = this.runtime.directives.get(id);
    const revision = this.revisions.get(id);
    if (registryEntry && !revision) {
      const { directive } = registryEntry;
      const appliedAt = Math.floor(now - (directive.ttl - this.runtime.directives.getRemainingTtl(registryEntry)));
      return Object.assign(this.setRevision(id, directive, appliedAt), { registryEntry });
    }
    if (!revision) return undefined;
    if (
      !registryEntry &&
      revision.registryEntry &&
      this.runtime.directives.getRemainingTtl(revision.registryEntry) > 0
    ) {
      return this.setRevision(id, undefined, Math.max(now, revision.appliedAt + 1));
    }
    if (revision.appliedAt <= now + MAX_CLOCK_SKEW_MS) return revision;
    // Redis's clock has stepped back, so other instances would reject this `appliedAt`.
    const { directive, registryEntry: previousEntry } = revision;
    return Object.assign(this.setRevision(id, directive, now), { registryEntry: previousEntry });
  }

  /** Returns the text to store for an `id` that Redis does not have. */
  private mergeAbsentEntry(id: string, revision: Revision | undefined, now: number): string | undefined {
    if (revision && !revision.isStored && !isDeletable(revision, now)) return revision.text;
    if (revision?.directive) {
      this.setRevision(id, undefined, revision.appliedAt + 1).isStored = true;
      this.removeDirective(id);
    }
    return undefined;
  }

  /** Returns the text to store in place of `text`, or `undefined` to delete the entry. */
  private mergeEntry(id: string, text: string, revision: Revision | undefined, now: number): string | undefined {
    const entry = this.parseCached(id, text);
    if (!entry) return revision && !revision.directive && !revision.isStored ? revision.text : text;

    const { directive, appliedAt = Infinity } = entry;
    if (appliedAt > now + MAX_CLOCK_SKEW_MS) {
      const nextAppliedAt = Math.min((revision?.appliedAt ?? 0) + 1, now + MAX_CLOCK_SKEW_MS);
      return serializeEntry({ directive, appliedAt: Math.max(now, nextAppliedAt) });
    }
    if (revision && revision.appliedAt > appliedAt) return revision.text;

    const current = revision?.text === text ? revision : this.setRevision(id, directive, appliedAt, text);
    current.isStored = true;
    const ageMs = Math.max(0, now - appliedAt);
    if (directive && ageMs < directive.ttl) current.registryEntry ??= this.applyDirective(id, directive, ageMs);
    else if (current !== revision) this.removeDirective(id);
    return isDeletable(current, now) ? undefined : text;
  }

  private setRevision(
    id: string,
    directive: ParsedDirective | undefined,
    appliedAt: number,
    text = serializeEntry({ directive, appliedAt }),
  ): Revision {
    const revision = { directive, appliedAt, text, isStored: false };
    // Deleting first moves the id to the end, so that the oldest tombstones are evicted first.
    this.revisions.delete(id);
    this.revisions.set(id, revision);
    return revision;
  }

  /** Returns `undefined` if the registry is full. */
  private applyDirective(id: string, directive: ParsedDirective, ageMs: number): DirectiveEntry | undefined {
    try {
      const registryEntry = this.runtime.directives.setDirective(id, directive, ageMs);
      this.runtime.emit({ type: 'directive', action: 'applied', source: 'redis', policy: directive.policy });
      return registryEntry;
    } catch (error) {
      this.reportIgnoredEntry(id, error);
      return undefined;
    }
  }

  private removeDirective(id: string): void {
    const registryEntry = this.runtime.directives.get(id);
    if (!registryEntry) return;
    this.runtime.directives.remove(id);
    this.runtime.emit({ type: 'directive', action: 'lifted', source: 'redis', policy: registryEntry.directive.policy });
  }

  /** Returns `undefined` if `text` is malformed. */
  private parseCached(id: string, text: string): StoredEntry | undefined {
    if (this.parseCache.get(id)?.text !== text) {
      try {
        this.parseCache.set(id, { text, entry: parseEntry(text) });
      } catch (error) {
        this.parseCache.set(id, { text });
        this.reportIgnoredEntry(id, error);
      }
    }
    return this.parseCache.get(id)!.entry;
  }

  /** Reports an entry once, although every poll reads it. */
  private reportIgnoredEntry(id: string, error: unknown): void {
    const result = this.parseCache.get(id)!;
    if (result.isReported) return;
    result.isReported = true;
    const problem = `${id.slice(0, 100)}: ${(error as Error).message}`;
    this.runtime.emit({ type: 'directive', action: 'ignored', source: 'redis', problem });
  }
}

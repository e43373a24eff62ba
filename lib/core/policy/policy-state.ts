import { LRUCache } from 'lru-cache';
import { getGlobalState } from '../../util/global-state.js';
import { DirectiveRegistry } from '../directives/directive-registry.js';
import { Restrictions } from '../directives/restrictions.js';
import { RetryConfigError } from '../errors.js';
import { formatPolicyLabel, type ResolvedOptions } from '../options/resolved-options.js';
import type { Runtime } from '../runtime/runtime.js';
import { Partition } from './partition.js';

const MAX_PARTITIONS = 10_000;
const MAX_KEY_LENGTH = 1024;

/** Each is called with every new `PolicyState`. */
export const policyStateObservers = getGlobalState('state-observers', () => new Set<(state: PolicyState) => void>());

/** The state that a policy shares with the call sites that are derived from it. */
export class PolicyState {
  /** Serves the calls that have no partition key. */
  defaultPartition: Partition;
  /** Directives from `Retry-Control` headers, each under the key of the partition that it applies to. */
  private originDirectives: DirectiveRegistry | undefined;
  private partitions: LRUCache<string, Partition> | undefined;
  /** Evicted partitions that still have open calls or streams. Dropping one would double its concurrency limit. */
  private evictedPartitions: Map<string, Partition> | undefined;

  constructor(
    readonly options: ResolvedOptions,
    readonly runtime: Runtime,
  ) {
    this.defaultPartition = new Partition(undefined, options, runtime);
    for (const observer of policyStateObservers) observer(this);
  }

  /** This and `getRestrictions` run on every call, so their rare cases are separate methods. */
  getPartition(key: unknown): Partition {
    return key === undefined || key === null ? this.defaultPartition : this.getKeyedPartition(this.parseKey(key));
  }

  getAllPartitions(): Partition[] {
    return [this.defaultPartition, ...(this.partitions?.values() ?? []), ...(this.evictedPartitions?.values() ?? [])];
  }

  /** Returns the directives that apply to the calls of `partition`, if there are any. */
  getRestrictions(partition: Partition): Restrictions | undefined {
    const hasDirectives = !this.runtime.directives.isEmpty || this.originDirectives !== undefined;
    return hasDirectives ? this.collectRestrictions(partition) : undefined;
  }

  /** A periodic job may call any origin of the policy, so the directives of all of them apply. */
  getJobRestrictions(): Restrictions {
    const { runtime, options, originDirectives } = this;
    const entries = [...runtime.directives.findByPolicy(options.name), ...(originDirectives?.getAll() ?? [])];
    return new Restrictions(entries, runtime);
  }

  getOriginDirectives(): DirectiveRegistry {
    return (this.originDirectives ??= new DirectiveRegistry(this.runtime));
  }

  reset(): void {
    this.defaultPartition = new Partition(undefined, this.options, this.runtime);
    this.originDirectives = this.partitions = this.evictedPartitions = undefined;
  }

  private getKeyedPartition(key: string): Partition {
    this.partitions ??= new LRUCache({
      // A size of 1 each, because `max` would allocate all entries in advance.
      maxSize: MAX_PARTITIONS,
      sizeCalculation: () => 1,
      dispose: (evicted, evictedKey) => this.retainWhileOpen(evictedKey, evicted),
    });
    let partition = this.partitions.get(key);
    if (!partition) {
      partition = this.evictedPartitions?.get(key) ?? new Partition(key, this.options, this.runtime);
      this.evictedPartitions?.delete(key);
      this.partitions.set(key, partition);
    }
    return partition;
  }

  private collectRestrictions({ key }: Partition): Restrictions | undefined {
    const originEntry = key === undefined ? undefined : this.originDirectives?.get(key);
    const entries = this.runtime.directives.findByPolicy(this.options.name);
    if (originEntry) entries.push(originEntry);
    return entries.length > 0 ? new Restrictions(entries, this.runtime) : undefined;
  }

  private parseKey(key: unknown): string {
    if (typeof key === 'number' || typeof key === 'bigint') return String(key);
    if (typeof key === 'string' && key.length <= MAX_KEY_LENGTH) return key;
    throw new RetryConfigError(
      `${formatPolicyLabel(this.options.name)}: a partition must be a number or text of up to ${MAX_KEY_LENGTH} ` +
        'characters. Return an id from partitionBy.',
    );
  }

  private retainWhileOpen(key: string, partition: Partition): void {
    if (partition.isIdle) return;
    const evicted = (this.evictedPartitions ??= new Map()).set(key, partition);
    partition.onIdle = () => evicted.delete(key);
  }
}

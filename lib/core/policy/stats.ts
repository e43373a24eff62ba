import type { LimiterStats } from '../limiters/limiter.js';
import type { Partition } from './partition.js';
import type { PolicyResolver } from './policy-resolver.js';
import type { PolicyState } from './policy-state.js';

/** A policy's live state. Counts add up over its partitions, and the other values are those of the worst one. */
export interface PolicyStats extends Readonly<LimiterStats> {
  readonly policy: string;
  /** Calls that are running, waiting or queued. */
  readonly openCalls: number;
  /** Consecutive failures. */
  readonly failuresInARow: number;
  /** The number of partition keys that have state. */
  readonly partitions: number;
  /** Whether a directive rejects all of its calls now. */
  readonly paused: boolean;
  readonly budget?: { readonly tokens: number; readonly queued: number };
  /** The hedges that have started, and those of them that succeeded first. Present once a call has used `hedging`. */
  readonly hedging?: { readonly hedges: number; readonly wins: number };
}

/** The live state of one partition of a policy. */
export interface PartitionStats extends Omit<PolicyStats, 'partitions'> {
  /** The partition key, such as an HTTP origin. It is undefined for the calls that have none. */
  readonly partition: string | undefined;
}

/** Returns the distinct states of `resolvers`. A policy that is not resolved yet has none. */
export function collectStates(resolvers: readonly PolicyResolver[]): PolicyState[] {
  const states = new Set<PolicyState>();
  for (const resolver of resolvers) {
    try {
      const policy = resolver.current;
      if (policy) states.add(policy.state);
    } catch {
      // The policy's own calls report that it cannot be resolved. A health check must not throw.
    }
  }
  return [...states];
}

export function collectStats(resolvers: readonly PolicyResolver[]): PolicyStats[] {
  return collectStates(resolvers).map((state) => {
    const partitions = state.getAllPartitions();
    return { ...mergePartitions(state, partitions), partitions: partitions.length - 1 };
  });
}

export function collectPartitionStats(state: PolicyState): PartitionStats[] {
  return state
    .getAllPartitions()
    .map((partition) => ({ partition: partition.key, ...mergePartitions(state, [partition]) }));
}

/** `paused` is that of the first partition. */
function mergePartitions(state: PolicyState, partitions: Partition[]): Omit<PolicyStats, 'partitions'> {
  const sum = (getValue: (partition: Partition) => number): number =>
    partitions.reduce((total, partition) => total + getValue(partition), 0);
  const limiterStats: LimiterStats = {};
  for (const { limiters } of partitions) for (const limiter of limiters) limiter.addStats?.(limiterStats);

  return {
    policy: state.options.name,
    openCalls: sum(({ openCount }) => openCount),
    failuresInARow: partitions.reduce((max, partition) => Math.max(max, partition.consecutiveFailureCount), 0),
    paused: state.getRestrictions(partitions[0]!)?.isPaused ?? false,
    ...(state.options.budget && {
      budget: {
        tokens: partitions.reduce((min, { budget }) => Math.min(min, budget!.tokenCount), Infinity),
        queued: sum(({ budget }) => budget!.queuedCount),
      },
    }),
    ...(partitions.some(({ hedging }) => hedging) && {
      hedging: { hedges: sum(({ hedging }) => hedging?.hedges ?? 0), wins: sum(({ hedging }) => hedging?.wins ?? 0) },
    }),
    ...limiterStats,
  };
}

import v8 from 'node:v8';
import { getGlobalState } from '../../util/global-state.js';
import type { AttemptInterceptor } from './attempt-interceptor.js';
import { type Clock, systemClock } from './clock.js';

export interface RandomSource {
  /** Returns a number from 0 up to, but not including, 1. */
  readonly random: () => number;
}

export interface TimeAndRandomness extends RandomSource {
  readonly clock: Clock;
}

/** The collaborators of a runtime. */
export interface RuntimeServices {
  clock: Clock;
  random: () => number;
  /** Whether the budget may keep calls, and their arguments, in memory for longer than their schedules. */
  hasSpareHeap: () => boolean;
  attemptInterceptor?: AttemptInterceptor;
  /** Asks `budget` for the retry of `call`. */
  requestRetry: <C extends { retry(): void }>(budget: { isStrict: boolean; request(call: C): void }, call: C) => void;
}

/** Deferred calls can outgrow this share by as much again before the first of them ends. */
const MAX_HEAP_SHARE = 1 / 3;

export const SYSTEM_SERVICES: Readonly<RuntimeServices> = {
  clock: systemClock,
  attemptInterceptor: undefined,
  random: () => Math.random(),
  hasSpareHeap() {
    const statistics = v8.getHeapStatistics();
    return statistics.used_heap_size < MAX_HEAP_SHARE * statistics.heap_size_limit;
  },
  requestRetry: (budget, call) => budget.request(call),
};

/** Shared by every runtime that was not given services of its own. The test kit injects its implementations here. */
export const defaultServices = getGlobalState<RuntimeServices>('default-services', () => ({ ...SYSTEM_SERVICES }));

export function getRandomBetween(source: RandomSource, min: number, max: number): number {
  return min + source.random() * (max - min);
}

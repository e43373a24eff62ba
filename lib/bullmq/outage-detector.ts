import { LRUCache } from 'lru-cache';
import type { FailureKind } from '../classification/failure.js';
import type { Partition } from '../core/policy/partition.js';
import type { Rejection } from '../core/reasons.js';
import type { FailureEvaluation } from '../core/retry/retry-decision.js';
import { getRandomBetween, type TimeAndRandomness } from '../core/runtime/runtime-services.js';

/** The number of jobs that must fail for the first time, with no success between them, to start an outage. */
const OUTAGE_JOB_COUNT = 5;
const MIN_PROBE_INTERVAL_MS = 1000;
const MAX_PROBE_INTERVAL_MS = 20_000;
/** The probe interval as a fraction of the outage's duration, which bounds the relative delay of the recovery. */
const PROBE_INTERVAL_RATIO = 1 / 3;
const MAX_WAIVED_JOBS = 10_000;

/** An `unknown` failure is excluded, because it is as likely to come from the job as from the dependency. */
const OUTAGE_KINDS = new Set<FailureKind>(['transient', 'server', 'throttled', 'ambiguous']);

/** Jobs whose failed attempt was not counted, so that the queue does not show that they have failed before. */
const waivedJobKeys = new LRUCache<string, true>({ max: MAX_WAIVED_JOBS });

/** One run of a job, as the detector sees it. */
export interface JobRun {
  readonly jobKey: string;
  readonly hasUsedAttempts: boolean;
  /** No worker has fetched the job before. */
  readonly isFirstRun: boolean;
  readonly maxOutageMs: number;
  readonly maxRetryAfterMs: number;
}

interface Outage {
  readonly startedAt: number;
  lastProbeAt: number;
  nextProbeAt: number;
  /** When the latest `Retry-After` delay ends. */
  retryAt: number;
  /** A failed probe would fail its job, as a timeout does when the policy is not idempotent. */
  isProbeCostly: boolean;
}

/**
 * Distinguishes an outage of a dependency from jobs that can never succeed, and admits only probes during an outage.
 * Only a job's first failure is evidence of an outage, because a job that can never succeed fails repeatedly.
 */
class OutageDetector {
  private failedJobCount = 0;
  private lastFailureAt = 0;
  private outage: Outage | undefined;

  constructor(private readonly runtime: TimeAndRandomness) {}

  /** Returns whether `run` may make its attempt, and whether that is a probe. `retryAfter` includes jitter. */
  admit(run: JobRun): 'granted' | 'probe' | Rejection {
    const now = this.runtime.clock.now();
    const outage = this.getActiveOutage(run, now);
    if (!outage) return 'granted';
    const intervalMs = getProbeInterval(now - outage.startedAt);
    // New jobs probe more often, so that a backlog which can never succeed does not block them.
    const isPreferred = run.isFirstRun && !outage.isProbeCostly;
    const dueAt = isPreferred ? outage.lastProbeAt + MIN_PROBE_INTERVAL_MS : outage.nextProbeAt;
    if (now >= Math.max(dueAt, outage.retryAt)) {
      outage.lastProbeAt = now;
      outage.nextProbeAt = now + intervalMs;
      return 'probe';
    }
    const delayMs = Math.max(outage.nextProbeAt, outage.retryAt) - now;
    return { reason: 'outage', retryAfter: Math.ceil(delayMs + getRandomBetween(this.runtime, 0, intervalMs / 2)) };
  }

  /** Lets the next job probe, after a probe that showed nothing about the dependency. */
  releaseProbe(): void {
    if (this.outage) this.outage.lastProbeAt = this.outage.nextProbeAt = -Infinity;
  }

  reset(): void {
    this.failedJobCount = 0;
    this.outage = undefined;
  }

  /** Records a failure of the dependency. Returns whether the job keeps its attempt. */
  recordFailure(run: JobRun, { failure, giveUpReason }: FailureEvaluation): boolean {
    const now = this.runtime.clock.now();
    // After a long idle period, an expired outage must not prevent the detection of a new one.
    if (now - this.lastFailureAt > run.maxOutageMs) this.reset();
    this.lastFailureAt = now;
    if (!run.hasUsedAttempts && !waivedJobKeys.has(run.jobKey)) this.failedJobCount++;
    if (this.failedJobCount < OUTAGE_JOB_COUNT) return false;
    this.outage ??= { startedAt: now, lastProbeAt: -Infinity, nextProbeAt: now, retryAt: now, isProbeCostly: false };
    const outage = this.getActiveOutage(run, now);
    if (!outage) return false;
    const { retryAfter = 0 } = failure;
    outage.retryAt = Math.max(outage.retryAt, now + Math.min(retryAfter, run.maxRetryAfterMs));
    outage.isProbeCostly = giveUpReason !== undefined || retryAfter > run.maxRetryAfterMs;
    waivedJobKeys.set(run.jobKey, true);
    return true;
  }

  /** An expired outage stays stored until a success, so that the failures which follow it do not start another. */
  private getActiveOutage({ maxOutageMs }: JobRun, now: number): Outage | undefined {
    return this.outage && now - this.outage.startedAt < maxOutageMs ? this.outage : undefined;
  }
}

/** The permission for one run's attempt, through which the run reports its outcome. */
export class OutagePermit {
  constructor(
    private readonly detector: OutageDetector,
    private readonly run: JobRun,
    private isPendingProbe: boolean,
  ) {}

  recordSuccess(): void {
    this.detector.reset();
  }

  /** Returns whether the job keeps its attempt, because the dependency is in an outage. */
  recordFailure(evaluation: FailureEvaluation): boolean {
    const { outcome, failure } = evaluation;
    // A `permanent` failure with a status is a response. One without may have occurred before any request.
    if (outcome === 'healthy' && failure.status !== undefined) this.recordSuccess();
    if (outcome !== 'failed' || !OUTAGE_KINDS.has(failure.kind)) return false;
    this.isPendingProbe = false;
    return this.detector.recordFailure(this.run, evaluation);
  }

  release(): void {
    if (this.isPendingProbe) this.detector.releaseProbe();
  }
}

const detectors = new WeakMap<Partition, OutageDetector>();

export function requestOutagePermit(
  partition: Partition,
  runtime: TimeAndRandomness,
  run: JobRun,
): OutagePermit | Rejection {
  const detector = detectors.getOrInsertComputed(partition, () => new OutageDetector(runtime));
  const decision = detector.admit(run);
  return typeof decision === 'string' ? new OutagePermit(detector, run, decision === 'probe') : decision;
}

function getProbeInterval(outageMs: number): number {
  return Math.min(Math.max(outageMs * PROBE_INTERVAL_RATIO, MIN_PROBE_INTERVAL_MS), MAX_PROBE_INTERVAL_MS);
}

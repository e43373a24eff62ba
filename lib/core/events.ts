import type { Failure } from '../classification/failure.js';
import type { Priority } from './priority.js';
import type { GiveUpReason, RefusalReason } from './reasons.js';

interface FailureEvent extends Failure {
  readonly policy: string;
  readonly error: unknown;
}

/** An attempt failed, and the delay before the next one starts. */
export interface RetryAttemptEvent extends FailureEvent {
  readonly type: 'retry';
  /** The number of the attempt that failed, from 1. */
  readonly attempt: number;
  /** The delay in milliseconds. */
  readonly delay: number;
}

/** A call ended without a result. */
export interface GiveUpEvent extends FailureEvent {
  readonly type: 'give-up';
  readonly reason: GiveUpReason;
  readonly attempts: number;
}

/** A call was rejected locally before any attempt ran. It replaces that call's `give-up`. */
export interface RefusalEvent {
  readonly type: 'refusal';
  readonly policy: string;
  readonly reason: RefusalReason;
  readonly retryAfter?: number;
}

/** A hedge started, because the call's earlier attempt is slow. */
export interface HedgeEvent {
  readonly type: 'hedge';
  readonly policy: string;
  /** The number of the hedge among the call's attempts. */
  readonly attempt: number;
  /** How long the earlier attempt has run, in milliseconds. */
  readonly delay: number;
}

export type BreakerState = 'closed' | 'open' | 'half-open';

export interface BreakerEvent {
  readonly type: 'breaker';
  readonly policy: string;
  readonly state: BreakerState;
}

export interface DirectiveEvent {
  readonly type: 'directive';
  readonly action: 'applied' | 'lifted' | 'ignored';
  readonly source: 'local' | 'redis' | 'header';
  /** Absent when the directive is for all policies. */
  readonly policy?: string;
  /** What is wrong with an ignored directive, or the names in an applied one that match nothing. */
  readonly problem?: string;
}

/** This server rejected a request before its handler ran. */
export interface ShedEvent {
  readonly type: 'shed';
  readonly priority: Priority;
  readonly cause: 'in-flight' | 'event-loop' | 'decide' | 'deadline';
}

/** Code that has no caller to report to has failed: a hook, a predicate, a listener or a periodic job. */
export interface FaultEvent {
  readonly type: 'fault';
  /** The policy or the job. */
  readonly policy: string;
  /** What failed, such as `onRetry` or `run`. */
  readonly source: string;
  readonly error: unknown;
}

export type RetryEvent =
  RetryAttemptEvent | GiveUpEvent | RefusalEvent | HedgeEvent | BreakerEvent | DirectiveEvent | ShedEvent | FaultEvent;

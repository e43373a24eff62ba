import type { FailureKind } from '../../classification/failure.js';
import type { CallObserver, CallOutcome } from '../runtime/call-observer.js';
import type { Clock } from '../runtime/clock.js';

interface MeteredTask {
  readonly kind: string;
}

/** Times one call and its attempts for a `CallObserver`. It reports each of them once. */
export class CallMeter {
  private readonly startedAt: number;
  private readonly attemptStartTimes = new Map<MeteredTask, number>();
  private wasRetried = false;
  private hasEnded = false;

  constructor(
    private readonly observer: CallObserver,
    private readonly policyName: string,
    private readonly clock: Clock,
  ) {
    this.startedAt = clock.now();
  }

  startAttempt(task: MeteredTask): void {
    this.wasRetried ||= task.kind === 'retry';
    this.attemptStartTimes.set(task, this.clock.now());
  }

  endFailedAttempt(task: MeteredTask, kind: FailureKind): void {
    if (kind === 'aborted') this.endAttempt(task, 'cancelled');
    else this.endAttempt(task, 'failure', kind);
  }

  private endAttempt(task: MeteredTask, outcome: CallOutcome, failureKind?: FailureKind): void {
    const startedAt = this.attemptStartTimes.get(task);
    if (startedAt === undefined) return;
    this.attemptStartTimes.delete(task);
    const { policyName, clock } = this;
    const durationMs = clock.now() - startedAt;
    this.observer.recordAttempt({ policyName, outcome, failureKind, retried: task.kind === 'retry', durationMs });
  }

  /** `winner` is the attempt that succeeded. The others that are still running have lost to it. */
  endWithSuccess(winner: MeteredTask): void {
    this.endAttempt(winner, 'success');
    for (const loser of this.attemptStartTimes.keys()) this.endAttempt(loser, 'cancelled');
    this.endCall('success');
  }

  endWithFailure(kind: FailureKind, attemptCount: number): void {
    if (kind === 'aborted') this.endCall('cancelled');
    else if (attemptCount === 0 && kind === 'throttled') this.endCall('rejected');
    else this.endCall('failure', kind);
  }

  endCall(outcome: CallOutcome, failureKind?: FailureKind): void {
    for (const task of this.attemptStartTimes.keys()) this.endAttempt(task, outcome, failureKind);
    // A stream has ended with its first value, and may fail or be cancelled later.
    if (this.hasEnded) return;
    this.hasEnded = true;
    const { policyName, clock, wasRetried: retried } = this;
    this.observer.recordCall({ policyName, outcome, failureKind, retried, durationMs: clock.now() - this.startedAt });
  }
}

import { AsyncLocalStorage } from 'node:async_hooks';
import { type Attempt, classifyFailure } from 'nestjs-safe-retry';
import { concat, defer, type Observable } from 'rxjs';
import { Counters } from './counters.js';
import { isIdempotent, MAX_ATTEMPTS, POLICIES, type PolicyName } from './policies.js';

/** Holds the job of the current call, as an application's own request context would. */
export const jobStorage = new AsyncLocalStorage<Job>();
export const violations = new Counters();

/** The attempt that an inner call runs in. `backoffRetry` passes no `Attempt` to its source. */
export interface EnclosingAttempt {
  readonly job: Job;
  readonly attempt: Attempt | undefined;
  /** The attempt no longer awaits its inner calls. */
  hasEnded: boolean;
}

export interface JobOptions {
  readonly policy: PolicyName;
  readonly partition: string | undefined;
  readonly parent: EnclosingAttempt | undefined;
  /** The same for a call and all its inner calls. */
  readonly usesHttp: boolean;
  /** A stream with two values can fail after its first value. */
  readonly emitsTwice: boolean;
  /** Sends a request, or makes inner calls. */
  readonly operation: (job: Job, attempt: Attempt | undefined) => Promise<unknown>;
}

/** The operation of one call. It records each invariant that the library violates. */
export class Job {
  static openGeneratorCount = 0;
  isSettled = false;
  /** The `give-up` and `refusal` events of the call. */
  failureEventCount = 0;
  /** The id of the outermost call. */
  readonly rootId: number;
  /** Whether the options of this call or of an enclosing one allow its request to be applied twice. */
  readonly isRepeatable: boolean;
  private readonly hasDeadline: boolean;
  private attemptCount = 0;
  /** True while the latest request is pending or failed ambiguously. */
  private mayBeApplied = false;

  constructor(
    readonly id: number,
    readonly options: JobOptions,
  ) {
    const parent = options.parent?.job;
    const { attemptTimeout, totalTimeout, retryOnResult } = POLICIES[options.policy];
    this.rootId = parent?.rootId ?? id;
    this.isRepeatable = Boolean(parent?.isRepeatable || isIdempotent(options.policy) || retryOnResult?.(id));
    this.hasDeadline = Boolean(parent?.hasDeadline || attemptTimeout || totalTimeout);
  }

  get partition(): string | undefined {
    return this.options.partition;
  }

  checkContext(location: string): void {
    if (jobStorage.getStore() !== this) violations.add(`${location} ran in the async context of another call`);
  }

  run(attempt?: Attempt): Promise<number> {
    if (this.isSettled) violations.add('an attempt started after its call had settled');
    if (++this.attemptCount > MAX_ATTEMPTS) violations.add('a call made too many attempts');
    if (attempt && attempt.number !== this.attemptCount) violations.add('an attempt had the wrong number');
    // The HTTP server makes this check itself, because its client's errors have no classification.
    if (this.mayBeApplied && !isIdempotent(this.options.policy) && !this.options.usesHttp)
      violations.add('a request that may have been applied was repeated');
    this.checkInheritance(attempt);
    return this.runOperation(attempt);
  }

  stream(attempt?: Attempt): Observable<number> {
    const first = defer(() => this.run(attempt));
    const second = defer(() => this.runOperation(attempt));
    return this.options.emitsTwice ? concat(first, second) : first;
  }

  async *generate(attempt?: Attempt): AsyncGenerator<number> {
    Job.openGeneratorCount++;
    try {
      yield await this.run(attempt);
      if (this.options.emitsTwice) yield await this.runOperation(attempt);
    } finally {
      Job.openGeneratorCount--;
    }
  }

  private checkInheritance(attempt: Attempt | undefined): void {
    const { parent } = this.options;
    if (attempt && !this.hasDeadline && attempt.remainingTime !== Infinity)
      violations.add('an attempt had the deadline of an unrelated call');
    // An inner call that outlives its enclosing attempt continues with its own limits only.
    if (!parent?.attempt || parent.hasEnded) return;
    if (parent.attempt.signal.aborted) {
      if (this.attemptCount > 1) violations.add('an inner call retried after its enclosing attempt was aborted');
    } else if (attempt && parent.attempt.remainingTime < attempt.remainingTime) {
      violations.add('an inner attempt had a later deadline than its enclosing attempt');
    }
  }

  private async runOperation(attempt: Attempt | undefined): Promise<number> {
    this.checkContext('an attempt');
    this.mayBeApplied = true;
    try {
      await this.options.operation(this, attempt);
      this.mayBeApplied = false;
      return this.id;
    } catch (error) {
      this.mayBeApplied = classifyFailure(error).kind === 'ambiguous';
      throw error;
    }
  }
}

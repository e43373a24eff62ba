import { randomUUID } from 'node:crypto';
import type { AttemptScope } from '../context/attempt-scope.js';
import type { RatePermit } from '../limiters/rate-limit/rate-permit.js';
import { defaultServices } from '../runtime/runtime-services.js';

/** One run of the operation. */
export class Attempt {
  /** Counts real attempts, from 1. */
  readonly number: number;
  /** @internal */
  readonly first: Attempt | undefined;
  /** @internal */
  scope: AttemptScope | undefined;
  /**
   * For an attempt that started before its limiters were asked: whether they may still reject it.
   * @internal
   */
  declare isRejectable?: boolean;
  /** @internal */
  ratePermit: RatePermit | undefined;
  private controller: AbortController | undefined;
  /** A controller costs more than the rest of a call, so an abort is stored here until the signal is read. */
  private aborted: { reason: unknown } | undefined;
  private key: string | undefined;

  constructor(previous?: Attempt) {
    this.number = previous ? previous.number + 1 : 1;
    this.first = previous?.first ?? previous;
  }

  /** Aborts when this attempt times out, is cancelled, or loses to a hedge. */
  get signal(): AbortSignal {
    this.controller ??= new AbortController();
    if (this.aborted) this.controller.abort(this.aborted.reason);
    return this.controller.signal;
  }

  /** A random key that is the same for all attempts of one call. */
  get idempotencyKey(): string {
    // A new call would have a new key, so an enclosing attempt must not repeat this one.
    if (this.scope) this.scope.hidesEffects = false;
    return ((this.first ?? this).key ??= randomUUID());
  }

  /**
   * Whole milliseconds until the nearest deadline: `attemptTimeout`, `totalTimeout`, or that of an enclosing attempt or
   * request. It is `Infinity` if there is none, and at least 1, because many clients read a timeout of 0 as none.
   */
  get remainingTime(): number {
    return Math.max(1, Math.ceil((this.scope?.nearestDeadline ?? Infinity) - defaultServices.clock.now()));
  }

  /** Replaces this attempt's estimated `rateLimit` cost with the actual one. It also works after the attempt has ended. */
  reportCost(cost: number): void {
    this.ratePermit?.limiter.reportCost(this.ratePermit, cost);
  }

  /** @internal */
  get hasKey(): boolean {
    return (this.first ?? this).key !== undefined;
  }

  /** @internal */
  get hasSignal(): boolean {
    return this.controller !== undefined;
  }

  /**
   * Aborts the signal, and cancels the calls inside the attempt.
   * @internal
   */
  abort(reason: unknown): void {
    this.aborted ??= { reason };
    this.controller?.abort(reason);
    this.scope?.cancel(reason ?? this.signal.reason);
  }
}

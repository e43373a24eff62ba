import { clearTimeout, setTimeout } from 'node:timers';
import { setImmediate } from 'node:timers/promises';
import { isObservable, type Observable } from 'rxjs';
import type { EntryPoints } from './application.js';
import { type Job, violations } from './job.js';
import { FALLBACK_VALUE } from './policies.js';
import type { Random } from './random.js';

export interface Settlement {
  readonly state: 'result' | 'fallback' | 'error' | 'unsubscribed' | 'break';
  readonly error?: unknown;
}

/** Identifies the call that was aborted. */
class AbortReason extends Error {
  override name = 'AbortError';

  constructor(readonly jobId: number) {
    super('The caller aborted');
  }
}

/** The caller of one call. It reads the result, sometimes cancels, and checks that the call settles once. */
export class Consumer {
  /** Never aborts, like an application-wide signal. */
  static readonly longLivedSignal = new AbortController().signal;
  private readonly settlement = Promise.withResolvers<Settlement>();
  private readonly timers: NodeJS.Timeout[] = [];
  private hasFallbackValue = false;

  constructor(
    private readonly job: Job,
    private readonly random: Random,
  ) {}

  consume(startCall: EntryPoints['execute']): Promise<Settlement> {
    const result = startCall(this.job, this.createSignal());
    if (isObservable(result)) this.subscribe(result);
    else if (Symbol.asyncIterator in result) this.iterate(result).catch(this.handleError);
    else result.then(this.handleValue).then(this.handleCompletion, this.handleError);
    return this.settlement.promise;
  }

  /** An inner call is cancelled only through its enclosing attempt. */
  private shouldCancel(probability: number): boolean {
    return !this.job.options.parent && this.random.nextBoolean(probability);
  }

  private createSignal(): AbortSignal | undefined {
    if (!this.shouldCancel(0.05)) return this.random.nextBoolean(0.1) ? Consumer.longLivedSignal : undefined;
    const controller = new AbortController();
    this.cancelAtRandomTime(() => controller.abort(new AbortReason(this.job.id)));
    return controller.signal;
  }

  private cancelAtRandomTime(cancel: () => void): void {
    if (this.random.nextBoolean(0.1)) cancel();
    else this.timers.push(setTimeout(cancel, this.random.nextInteger(200)));
  }

  private subscribe(stream: Observable<unknown>): void {
    const observer = { next: this.handleValue, error: this.handleError, complete: this.handleCompletion };
    const subscription = stream.subscribe(observer);
    if (!this.shouldCancel(0.05)) return;
    this.cancelAtRandomTime(() => {
      if (this.job.isSettled) return;
      subscription.unsubscribe();
      this.settle({ state: 'unsubscribed' });
    });
  }

  private async iterate(generator: AsyncGenerator<unknown>): Promise<void> {
    let hasLeft = false;
    // `return()` can arrive during a read or a delay, which `break` cannot.
    if (this.shouldCancel(0.05)) {
      this.cancelAtRandomTime(() => {
        hasLeft = true;
        void generator.return(undefined);
      });
    }
    for await (const value of generator) {
      this.handleValue(value);
      if ((hasLeft ||= this.shouldCancel(0.1))) break;
      if (this.random.nextBoolean(0.1)) await setImmediate();
    }
    if (hasLeft) this.settle({ state: 'break' });
    else this.handleCompletion();
  }

  private readonly handleValue = (value: unknown): void => {
    this.job.checkContext('a consumer');
    if (value === FALLBACK_VALUE) this.hasFallbackValue = true;
    else if (value !== this.job.id) violations.add('a call got a result that was not its own');
  };

  private readonly handleCompletion = (): void => this.settle({ state: this.hasFallbackValue ? 'fallback' : 'result' });

  private readonly handleError = (error: unknown): void => {
    this.job.checkContext('an error handler');
    if (error instanceof AbortReason && error.jobId !== this.job.rootId)
      violations.add('a call was aborted by the signal of an unrelated call');
    this.settle({ state: 'error', error });
  };

  private settle(settlement: Settlement): void {
    const { job } = this;
    const { state } = settlement;
    if (job.isSettled) return violations.add('a call settled twice');
    job.isSettled = true;
    // A promise ignores a second settlement, but the events include it. A consumer that left may have missed an error.
    const expectedCounts = { result: [0], fallback: [1], error: [1], unsubscribed: [0, 1], break: [0, 1] }[state];
    if (!expectedCounts.includes(job.failureEventCount))
      violations.add(`a call that settled with "${state}" had ${job.failureEventCount} failure events`);
    this.timers.forEach(clearTimeout);
    this.settlement.resolve(settlement);
  }
}

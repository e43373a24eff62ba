import { expect } from '@jest/globals';
import { AsyncLocalStorage } from 'node:async_hooks';
import { getEventListeners } from 'node:events';
import { Observable } from 'rxjs';
import { Attempt, backoffRetry, CurrentAttempt, Retryable, RetrySignal } from '../../../lib/index.js';
import { createFailure } from '../../support/failures.js';

const storage = new AsyncLocalStorage();

/** The possible outcomes of an attempt. A successful outcome is also the attempt's value. */
export const OUTCOMES = ['ok', 'not yet', 'transient', 'retry-after', 'ambiguous', 'permanent', 'aborted'] as const;
const createOutcomeError = (outcome) =>
  outcome === 'retry-after' ? createFailure('throttled', 700) : createFailure(outcome);
const isValue = (outcome) => outcome === 'ok' || outcome === 'not yet';

function createDecoratedService(policy) {
  class Service {
    @Retryable(policy)
    async promise(call, @RetrySignal() _signal?, @CurrentAttempt() attempt?: Attempt) {
      return call.promise(attempt);
    }

    @Retryable(policy)
    stream(call, @RetrySignal() _signal?): Observable<unknown> {
      return call.stream();
    }

    @Retryable(policy)
    async *generate(call, @RetrySignal() _signal?, @CurrentAttempt() attempt?: Attempt) {
      yield await call.promise(attempt);
    }
  }
  return new Service();
}

export const ENTRY_POINTS = {
  execute: (policy, call) => policy.execute((attempt) => call.promise(attempt), call),
  promiseMethod: (policy, call) => createDecoratedService(policy).promise(call, call.signal),
  streamMethod: (policy, call) => createDecoratedService(policy).stream(call, call.signal),
  generatorMethod: (policy, call) => Array.fromAsync(createDecoratedService(policy).generate(call, call.signal)),
  operator: (policy, call) => call.stream().pipe(backoffRetry(policy, call)),
};

/** Tracks calls to a dependency whose attempts the test settles. Records each violated invariant in `violations`. */
export class ConcurrencyHarness {
  readonly calls: ObservedCall[] = [];
  readonly running = new Set<{ call: ObservedCall; isAwaited: () => boolean; settle: (name) => void }>();
  readonly violations: string[] = [];

  constructor(
    readonly policy,
    readonly options,
  ) {}

  get inFlightCalls() {
    return this.calls.filter((call) => call.settlementCount === 0);
  }

  start(request) {
    const call = new ObservedCall(this, request);
    this.calls.push(call);
    storage.run(call, () => call.start());
  }
}

class ObservedCall {
  readonly partition;
  readonly signal;
  settlementCount = 0;
  private giveUpCount = 0;
  private attemptCount = 0;
  private readonly controller = new AbortController();
  private subscription;

  constructor(
    private readonly harness: ConcurrencyHarness,
    private readonly request,
  ) {
    this.partition = request.partition;
    this.signal = request.hasSignal ? this.controller.signal : undefined;
  }

  start() {
    const { entryPoint, priority } = this.request;
    const onGiveUp = () =>
      this.checkInvariant(
        ++this.giveUpCount === 1 && storage.getStore() === this,
        'onGiveUp ran twice or in another async context',
      );
    const result = ENTRY_POINTS[entryPoint](this.harness.policy.with({ priority, onGiveUp }), this);
    const [complete, error] = [() => this.recordSettlement(false), () => this.recordSettlement(true)];
    if (result instanceof Promise) result.then(complete, error);
    else this.subscription = result.subscribe({ complete, error });
  }

  abort() {
    this.controller.abort();
  }

  unsubscribe() {
    if (!this.subscription || this.subscription.closed) return;
    this.settlementCount++;
    this.subscription.unsubscribe();
  }

  expectSettled() {
    expect(this.settlementCount).toBe(1);
    expect(getEventListeners(this.controller.signal, 'abort')).toEqual([]);
  }

  promise(attempt) {
    return new Promise((resolve, reject) => {
      this.runAttempt(() => !attempt.signal.aborted, resolve, reject);
    });
  }

  stream() {
    return new Observable((subscriber) => {
      const emit = (value) => (subscriber.next(value), subscriber.complete());
      const fail = (error) => subscriber.error(error);
      return this.runAttempt(() => !subscriber.closed, emit, fail);
    });
  }

  private runAttempt(isAwaited, resolve, reject) {
    const { running, options } = this.harness;
    const concurrentAttempts = [...running].filter(
      (other) => other.isAwaited() && other.call.partition === this.partition,
    );
    this.checkInvariant(
      concurrentAttempts.length < (options.concurrency?.limit ?? Infinity),
      'over the concurrency limit',
    );
    const maxHedges = options.idempotent ? (options.hedging?.maxHedges ?? 0) : 0;
    const ownAttemptCount = concurrentAttempts.filter(({ call }) => call === this).length;
    this.checkInvariant(ownAttemptCount <= maxHedges, 'too many concurrent attempts of one call');
    this.checkInvariant(
      this.settlementCount === 0 && !this.signal?.aborted,
      'an attempt started after the call settled',
    );
    this.checkInvariant(++this.attemptCount <= options.maxAttempts, 'too many attempts');
    this.checkInvariant(storage.getStore() === this, "an attempt ran in another call's async context");

    const settle = (name) => (
      running.delete(attempt),
      isValue(name) ? resolve(name) : reject(createOutcomeError(name))
    );
    const attempt = { call: this, isAwaited, settle };
    running.add(attempt);
    const outcome = this.request.synchronousOutcomes[this.attemptCount - 1];
    if (outcome) settle(outcome);
    return () => running.delete(attempt);
  }

  private recordSettlement(hasFailed) {
    this.settlementCount++;
    this.checkInvariant(
      hasFailed ? this.giveUpCount === 1 : this.giveUpCount === 0 || this.harness.options.fallback,
      'the settlement does not match the onGiveUp count',
    );
  }

  private checkInvariant(isSatisfied, violation) {
    if (!isSatisfied) this.harness.violations.push(`call ${this.harness.calls.indexOf(this)}: ${violation}`);
  }
}

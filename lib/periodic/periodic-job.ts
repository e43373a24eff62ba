import { fromEvent, isObservable, lastValueFrom, takeUntil } from 'rxjs';
import { noop } from '../core/callbacks.js';
import { runDetached } from '../core/context/scope.js';
import { Restrictions } from '../core/directives/restrictions.js';
import { CallRejectedError } from '../core/errors.js';
import { Attempt } from '../core/execution/attempt.js';
import { runCall } from '../core/execution/execute.js';
import { type AsyncOperation, PromiseDriver } from '../core/execution/promise-driver.js';
import type { PolicyResolver } from '../core/policy/policy-resolver.js';
import type { ResolvedPolicy } from '../core/policy/resolved-policy.js';
import type { GiveUpReason } from '../core/reasons.js';
import { getRandomBetween } from '../core/runtime/runtime-services.js';
import type { Runtime } from '../core/runtime/runtime.js';
import { type Spread, Ticker } from './ticker.js';

export interface JobDefinition {
  readonly name: string;
  readonly period: number;
  readonly spread: Spread;
  readonly feature: string | undefined;
  readonly policy: PolicyResolver | undefined;
  /** The `this` of the policy's hooks. */
  readonly self: object;
  readonly work: (attempt: Attempt) => unknown;
}

/** Drives one run of a job, which is retried only while the retry would come before the next run. */
class PeriodicDriver extends PromiseDriver<unknown> {
  readonly allowsHedging = false;

  constructor(
    operation: AsyncOperation<unknown>,
    signal: AbortSignal,
    private readonly definition: JobDefinition,
  ) {
    super({ operation, signal, self: definition.self, args: [] });
  }

  getRetryBlocker(delayMs: number): GiveUpReason | undefined {
    return delayMs > this.definition.period ? 'period' : undefined;
  }
}

/** Runs one job on its schedule. Runs never overlap, and a failure never ends the schedule. */
export class PeriodicJob {
  private readonly ticker: Ticker;
  private readonly stopController = new AbortController();
  private latest: { attempt: Attempt; settled: Promise<void> } | undefined;
  private isRunning = false;
  private hasMissedRun = false;
  /** While a directive extends the period: the fraction of the extended period until the next run. */
  private remainingPeriodRatio: number | undefined;

  constructor(
    private readonly definition: JobDefinition,
    private readonly runtime: Runtime,
  ) {
    this.ticker = new Ticker(
      runtime,
      definition.period,
      definition.spread,
      () => void runDetached(() => this.handleTick()),
    );
  }

  start(): void {
    if (!this.stopController.signal.aborted) this.ticker.start();
  }

  /** Aborts the signal of a running attempt, and resolves when that attempt has settled. */
  async stop(): Promise<void> {
    this.ticker.stop();
    this.stopController.abort();
    if (this.isRunning) this.latest?.attempt.abort(this.stopController.signal.reason);
    await this.latest?.settled;
  }

  /** Runs the job once with its retries, regardless of the schedule. Rejects if the run fails. */
  async runOnce(): Promise<void> {
    await runDetached(async () => this.run(await this.definition.policy?.resolve()));
  }

  private async handleTick(): Promise<void> {
    const { signal } = this.stopController;
    this.hasMissedRun = this.isRunning;
    if (this.isRunning) return;
    this.isRunning = true;
    try {
      const policy = await this.definition.policy?.resolve();
      if (!signal.aborted && this.isRunAllowed(policy)) await this.run(policy);
    } catch (error) {
      const isSkipped = signal.aborted || error instanceof CallRejectedError;
      if (!isSkipped) this.runtime.emit({ type: 'fault', policy: this.definition.name, source: 'run', error });
    }
    this.isRunning = false;
    if (this.hasMissedRun) void this.handleTick();
  }

  /**
   * An extended period is kept by skipping ticks, so it applies to a job that is already scheduled, and ends by itself.
   * The first interval is random, so that the load of a fleet falls evenly and not in waves.
   */
  private isRunAllowed(policy: ResolvedPolicy | undefined): boolean {
    const { runtime } = this;
    const { name, period, feature } = this.definition;
    const restrictions =
      policy?.state.getJobRestrictions() ?? new Restrictions(runtime.directives.findByPolicy(undefined), runtime);
    if (restrictions.getRejection(feature ?? policy?.options.feature)) return false;
    const extendedPeriod = restrictions.getPeriod(name);
    if (extendedPeriod <= period) {
      this.remainingPeriodRatio = undefined;
      return true;
    }
    this.remainingPeriodRatio ??= getRandomBetween(runtime, 0.5, 1.5);
    this.remainingPeriodRatio -= period / extendedPeriod;
    if (this.remainingPeriodRatio > 0) return false;
    this.remainingPeriodRatio++;
    return true;
  }

  private run(policy: ResolvedPolicy | undefined): Promise<unknown> {
    if (!policy) return this.runAttempt(new Attempt());
    const driver = new PeriodicDriver(
      (attempt) => this.runAttempt(attempt),
      this.stopController.signal,
      this.definition,
    );
    return runCall(policy, policy.state.defaultPartition, driver);
  }

  private runAttempt(attempt: Attempt): Promise<unknown> {
    const result = Promise.try(() => {
      const work = this.definition.work(attempt);
      if (!isObservable(work)) return work;
      return lastValueFrom(work.pipe(takeUntil(fromEvent(attempt.signal, 'abort'))), { defaultValue: undefined });
    });
    this.latest = { attempt, settled: result.then(noop, noop) };
    return result;
  }
}

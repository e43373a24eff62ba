import { setTimeout } from 'node:timers';
import { setTimeout as sleep } from 'node:timers/promises';
import type { INestApplicationContext } from '@nestjs/common';
import { type Attempt, type Directive, RetryControl } from 'nestjs-safe-retry';
import { type EntryPoints, ENTRY_POINTS, SERVICES } from './application.js';
import type { Client } from './client.js';
import { Consumer, type Settlement } from './consumer.js';
import { Counters } from './counters.js';
import type { HttpDependency } from './http.js';
import { type EnclosingAttempt, Job, jobStorage } from './job.js';
import { POLICY_NAMES, type PolicyName } from './policies.js';
import type { Random } from './random.js';

/** Enough for over 1,000 concurrent delays, above which the scheduler shares timers. */
export const CALLER_COUNT = 2000;
const CALLS_PER_DIRECTIVE = 2500;
const DIRECTIVES: Directive[] = [
  { pause: 50 },
  { delayFactor: 5 },
  { maxAttempts: 2 },
  { blockedFeatures: ['search'] },
];

/** Makes random calls, applies directives, and counts how the calls settle. */
export class LoadGenerator {
  started = 0;
  innerCallCount = 0;
  inFlightCount = 0;
  readonly entryPoints = new Counters();
  readonly settlements = new Counters();
  private readonly services: Map<PolicyName, EntryPoints>;
  private readonly control: RetryControl;

  constructor(
    app: INestApplicationContext,
    private readonly client: Client,
    private readonly http: HttpDependency,
    private readonly random: Random,
  ) {
    this.services = new Map([...SERVICES].map(([name, service]) => [name, app.get<EntryPoints>(service)]));
    this.control = app.get(RetryControl);
  }

  /** Resolves when at least `total` calls have been started in total, and the outermost ones have settled. */
  async runUpTo(total: number): Promise<void> {
    const runCaller = async (): Promise<void> => {
      while (this.started < total) {
        // A rejection is immediate, so without this delay a pause directive would consume most of the calls.
        if ((await this.call()).state !== 'result') await sleep(50);
      }
    };
    await Promise.all(Array.from({ length: CALLER_COUNT }, runCaller));
  }

  async call(parent?: EnclosingAttempt): Promise<Settlement> {
    const { random } = this;
    const job = this.createJob(++this.started, parent);
    if (job.id % CALLS_PER_DIRECTIVE === 0) setImmediate(() => this.applyDirective());
    const entryPoint = random.pick(ENTRY_POINTS);
    const service = this.services.get(job.options.policy)!;
    this.entryPoints.add(entryPoint);
    this.inFlightCount++;
    const settlement = await jobStorage.run(job, () =>
      new Consumer(job, random).consume(service[entryPoint].bind(service)),
    );
    this.inFlightCount--;
    this.settlements.add(settlement.state);
    return settlement;
  }

  private createJob(id: number, parent: EnclosingAttempt | undefined): Job {
    const { random } = this;
    const outer = parent?.job.options;
    const policy = this.choosePolicy(outer?.policy);
    // Most tenants are new, so that partitions are evicted continuously.
    const tenant = random.nextBoolean(0.8) ? id : random.nextInteger(500);
    const newPartition = { limited: `region-${random.nextInteger(4)}`, tenants: `tenant-${tenant}` }[policy as string];
    const usesHttp = outer?.usesHttp ?? random.nextBoolean(0.03);
    const hasInnerCalls = !outer?.parent && random.nextBoolean(policy === 'reentrant' ? 0.4 : 0.1);
    // An attempt that ignores its signal keeps running after the library has cancelled it.
    const honoursSignal = random.nextBoolean(0.2);
    return new Job(id, {
      policy,
      parent,
      usesHttp,
      partition: policy === outer?.policy ? outer.partition : newPartition,
      // With one POST for each outermost call, the server can detect a duplicate by that call's id.
      emitsTwice: !usesHttp && random.nextBoolean(policy === 'streaming' ? 0.8 : 0.1),
      operation: (job, attempt) =>
        hasInnerCalls ? this.makeInnerCalls(job, attempt) : this.send(job, honoursSignal ? attempt?.signal : undefined),
    });
  }

  private choosePolicy(outer: PolicyName | undefined): PolicyName {
    if (!outer) return this.random.pick(POLICY_NAMES);
    return this.random.nextBoolean(0.5) ? outer : this.random.pick(POLICY_NAMES.slice(POLICY_NAMES.indexOf(outer)));
  }

  private send({ options, isRepeatable, rootId }: Job, signal: AbortSignal | undefined): Promise<void> {
    const { usesHttp, policy, partition } = options;
    if (usesHttp) return this.http.post(isRepeatable ? undefined : rootId, signal);
    return this.client.request(policy === 'limited' ? partition! : policy, signal);
  }

  private async makeInnerCalls(job: Job, attempt: Attempt | undefined): Promise<void> {
    const parent: EnclosingAttempt = { job, attempt, hasEnded: false };
    const length = !job.options.usesHttp && this.random.nextBoolean(0.3) ? 2 : 1;
    const makeInnerCall = async (): Promise<void> => {
      this.innerCallCount++;
      const { state, error } = await this.call(parent);
      if (state === 'error') throw error;
    };
    try {
      await Promise.all(Array.from({ length }, makeInnerCall));
    } finally {
      parent.hasEnded = true;
    }
  }

  private applyDirective(): void {
    const { random, control } = this;
    const policy = random.nextBoolean(0.8) ? random.pick(POLICY_NAMES) : undefined;
    const { id } = control.apply({ ...random.pick(DIRECTIVES), policy, ttl: 200 });
    if (random.nextBoolean(0.3)) setTimeout(() => control.lift(id), random.nextInteger(20));
  }
}

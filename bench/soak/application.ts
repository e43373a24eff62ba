import 'reflect-metadata';
import { type INestApplicationContext, Injectable, type Type } from '@nestjs/common';
import {
  Attempt,
  backoffRetry,
  CurrentAttempt,
  Retryable,
  RetryModule,
  RetryService,
  RetrySignal,
} from 'nestjs-safe-retry';
import { Observable } from 'rxjs';
import { startApplication } from '../cost/subjects/application.js';
import type { Job } from './job.js';
import { MAX_ATTEMPTS, POLICIES, POLICY_NAMES, type PolicyName } from './policies.js';

export const ENTRY_POINTS = ['execute', 'promiseMethod', 'observableMethod', 'generatorMethod', 'operator'] as const;

export type EntryPoints = Record<
  (typeof ENTRY_POINTS)[number],
  (job: Job, signal?: AbortSignal) => Promise<unknown> | Observable<unknown> | AsyncGenerator<unknown>
>;

function createService(name: PolicyName): Type<EntryPoints> {
  @Injectable()
  class Service {
    constructor(private readonly retry: RetryService) {}

    execute(job: Job, signal?: AbortSignal): Promise<unknown> {
      return this.retry.policy(name).execute((attempt) => job.run(attempt), { signal, partition: job.partition });
    }

    @Retryable(name)
    promiseMethod(
      job: Job,
      @RetrySignal() _signal?: AbortSignal,
      @CurrentAttempt() attempt?: Attempt,
    ): Promise<unknown> {
      return job.run(attempt);
    }

    @Retryable(name)
    observableMethod(
      job: Job,
      @RetrySignal() _signal?: AbortSignal,
      @CurrentAttempt() attempt?: Attempt,
    ): Observable<unknown> {
      return job.stream(attempt);
    }

    @Retryable(name)
    async *generatorMethod(
      job: Job,
      @RetrySignal() _signal?: AbortSignal,
      @CurrentAttempt() attempt?: Attempt,
    ): AsyncGenerator<unknown> {
      yield* job.generate(attempt);
    }

    operator(job: Job, signal?: AbortSignal): Observable<unknown> {
      return job.stream().pipe(backoffRetry(this.retry.policy(name), { signal, partition: job.partition }));
    }
  }
  return Service;
}

/** For each policy, a provider that calls it through every entry point. */
export const SERVICES = new Map(POLICY_NAMES.map((name) => [name, createService(name)]));

export function startSoakApplication(): Promise<INestApplicationContext> {
  const defaults = { maxAttempts: MAX_ATTEMPTS, initialDelay: 10, budget: { maxWait: 200 } };
  return startApplication({
    imports: [RetryModule.forRoot({ defaults, policies: POLICIES })],
    providers: [...SERVICES.values()],
  });
}

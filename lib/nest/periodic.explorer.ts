import { AsyncResource } from 'node:async_hooks';
import { Scope } from '@nestjs/common';
import type { LazyModuleLoader } from '@nestjs/core';
import { RetryConfigError } from '../core/errors.js';
import { DerivedPolicyResolver } from '../core/policy/policy-resolver.js';
import { type JobDefinition, PeriodicJob } from '../periodic/periodic-job.js';
import { formatMethodName } from './decorators/class-annotations.js';
import { collaborators } from './collaborators.js';
import type { Provider } from './container.js';
import { type PeriodicMethod, periodicMethods } from './decorators/periodic.decorator.js';
import type { ApplicationState } from './application-state.js';

function getPeriodicMethods(provider: Provider): PeriodicMethod[] {
  // A subclass that decorates a method again replaces the inherited schedule.
  const methods = [...new Map(periodicMethods.getForProvider(provider).map((method) => [method.key, method])).values()];
  if (!methods[0] || provider.isAlias) return [];
  if (provider.scope === Scope.TRANSIENT || !provider.isDependencyTreeStatic()) {
    throw new RetryConfigError(
      `The periodic job ${methods[0].name ?? methods[0].label} cannot run: its provider, or one that it depends on, ` +
        'is request-scoped or transient. Move the job to a singleton.',
    );
  }
  return provider.instance ? methods : [];
}

/** Finds the `@Periodic` methods of an application, and creates a job for each. */
export class PeriodicExplorer {
  readonly jobs = new Map<string, PeriodicJob>();
  /** Captured now, because the providers of a lazy module are in the container before they are built. */
  private readonly providersAtStartUp: Provider[];
  /** One instance can be provided under several tokens. */
  private readonly exploredInstances = new WeakSet<object>();
  private startNewJobs: (() => void) | undefined;

  constructor(
    private readonly application: ApplicationState,
    loader: LazyModuleLoader,
  ) {
    this.providersAtStartUp = [...application.container.providers];
    application.container.afterLazyLoad(loader, (providers) => {
      this.addJobs(providers);
      this.startNewJobs?.();
    });
  }

  findJobs(): void {
    this.addJobs(this.providersAtStartUp);
  }

  startJobs(): void {
    // Bound now, or a module that a request loads lazily would run its jobs in that request's context for ever.
    this.startNewJobs = AsyncResource.bind(() => {
      if (this.application.runtime.isShutDown) return;
      for (const job of this.jobs.values()) collaborators.jobScheduler.startJob(job);
    });
    this.startNewJobs();
  }

  /** Adds all of the providers' jobs or none, so that a module which fails to load leaves nothing running. */
  private addJobs(providers: Provider[]): void {
    const methodsByInstance = new Map<object, PeriodicMethod[]>();
    for (const provider of providers) {
      const methods = getPeriodicMethods(provider);
      const instance = provider.instance as object;
      if (methods.length > 0 && !this.exploredInstances.has(instance)) methodsByInstance.set(instance, methods);
    }
    const definitions = [...methodsByInstance].flatMap(([self, methods]) =>
      methods.map((method) => this.createDefinition(self, method)),
    );
    this.validateDefinitions(definitions);
    for (const self of methodsByInstance.keys()) this.exploredInstances.add(self);
    for (const definition of definitions) {
      this.jobs.set(definition.name, new PeriodicJob(definition, this.application.runtime));
    }
  }

  private createDefinition(self: object, method: PeriodicMethod): JobDefinition {
    const { key, period, parameters, feature, spread = 'slot', name = formatMethodName(self, key) } = method;
    const resolver = method.policy?.getResolverInApplication(this.application);
    const policy = resolver && new DerivedPolicyResolver(resolver, { retryNested: true, ...(feature && { feature }) });
    const methods = self as Record<string | symbol, (...args: unknown[]) => unknown>;
    const work: JobDefinition['work'] = (attempt) => methods[key]!(...parameters.fillArguments([], attempt));
    return { name, period, spread, feature, policy, self, work };
  }

  private validateDefinitions(definitions: JobDefinition[]): void {
    const names = new Set(this.jobs.keys());
    for (const { name, policy } of definitions) {
      if (names.has(name)) {
        throw new RetryConfigError(
          `Two periodic jobs are named "${name}". Rename one, or, if a class is in the providers of two modules, list ` +
            'it in one and export it.',
        );
      }
      names.add(name);
      // Start-up validates the policies of its own jobs. The policy of a lazy module's job may be waiting for this
      // load, so only a synchronous error fails the load. Any other is reported by the job's first run.
      if (this.application.hasStarted) void policy?.current;
    }
  }
}

import { Inject, Injectable } from '@nestjs/common';
import { LazyModuleLoader, ModulesContainer } from '@nestjs/core';
import type { PeriodicJob } from '../periodic/periodic-job.js';
import {
  addOperatorApplication,
  markOperatorApplicationStarted,
  removeOperatorApplication,
} from './operator/operator-applications.js';
import { PeriodicExplorer } from './periodic.explorer.js';
import { ApplicationState } from './application-state.js';
import { methodBindings } from './decorators/retryable.decorator.js';

/** Validates the application's policies at start-up, and drains its calls at shutdown. */
@Injectable()
export class RetryLifecycle {
  private readonly application: ApplicationState;
  private readonly explorer: PeriodicExplorer;
  private shutDownModuleCount = 0;
  private stopPromise: Promise<void> | undefined;

  /** It injects only Nest's own providers, so that it exists before a user's constructor can load a lazy module. */
  constructor(@Inject(ModulesContainer) modules: ModulesContainer, @Inject(LazyModuleLoader) loader: LazyModuleLoader) {
    this.application = ApplicationState.getOrCreate(modules);
    this.explorer = new PeriodicExplorer(this.application, loader);
    addOperatorApplication(this.application);
  }

  get jobs(): ReadonlyMap<string, PeriodicJob> {
    return this.explorer.jobs;
  }

  async initialize(): Promise<void> {
    try {
      await this.validate();
    } catch (error) {
      // Nest cannot close an application whose start-up failed, so operators would count it as open.
      removeOperatorApplication(this.application);
      throw error;
    }
  }

  /** Resolves every policy now, so that a misspelt name stops start-up instead of a request. */
  async validate(): Promise<void> {
    const { application } = this;
    application.container.scan();
    for (const provider of application.container.providers) {
      for (const binding of methodBindings.getForProvider(provider)) binding.getResolverInApplication(application);
    }
    this.explorer.findJobs();
    application.registry.assertUniqueNames();
    for (const resolver of application.resolvers) await resolver.resolve();
    application.hasStarted = true;
  }

  /** Runs after the start-up hooks of all other modules. */
  completeStartup(): void {
    markOperatorApplicationStarted(this.application);
    this.explorer.startJobs();
  }

  stop(): Promise<void> {
    return (this.stopPromise ??= this.drain());
  }

  /** The first and the last module both call this, because which of them shuts down last depends on Nest's version. */
  handleModuleShutdown(): void {
    if (++this.shutDownModuleCount >= 2) removeOperatorApplication(this.application);
  }

  private async drain(): Promise<void> {
    const { runtime, config } = this.application;
    const runs = [...this.jobs.values()].map((job) => job.stop());
    runtime.shutdown(config.shutdownTimeout, true);
    // Queues end earlier, so that the last attempts from a long queue can finish before other modules close.
    const halfTimeoutMs = config.shutdownTimeout / 2;
    const queueTimer = runtime.clock.setTimer(halfTimeoutMs, () => runtime.shutdown(halfTimeoutMs), undefined);
    await new Promise<void>((resolve) => {
      const timer = runtime.clock.setDelay(config.shutdownTimeout, resolve, undefined);
      const finish = (): void => {
        runtime.clock.clearTimer(timer);
        resolve();
      };
      void Promise.all([...runs, runtime.waitUntilIdle()]).then(finish);
      // Fake timers cannot stop this one, so a test that leaves an attempt hanging can still close its application.
      AbortSignal.timeout(Math.ceil(config.shutdownTimeout)).addEventListener('abort', finish);
    });
    runtime.clock.clearTimer(queueTimer);
    runtime.shutdown();
    this.application.close();
  }
}

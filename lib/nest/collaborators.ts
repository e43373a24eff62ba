import { Logger } from '@nestjs/common';
import type { RetryEvent } from '../core/events.js';
import type { ParsedOptions } from '../core/options/resolved-options.js';
import { getGlobalState } from '../util/global-state.js';

/** Supplies the options of a policy that is not registered. Undefined makes the lookup a `RetryConfigError`. */
export interface FallbackPolicySource {
  /** `registeredNames` is undefined outside an application that imports `RetryModule`. */
  getOptions(name: string, registeredNames?: readonly string[]): ParsedOptions | undefined;
}

export interface JobScheduler {
  startJob(job: { start(): void }): void;
  /** Called for a class with `@Periodic` methods in an application that cannot run them. */
  reportMissingModule(className: string): void;
}

/** The parts of the Nest binding that the test kit replaces. */
export interface Collaborators {
  fallbackPolicies: FallbackPolicySource;
  jobScheduler: JobScheduler;
  /** Selects the events that are logged. */
  logFilter: (event: RetryEvent) => boolean;
}

/** Process-wide, because decorated classes also run outside any application. */
export const collaborators = getGlobalState<Collaborators>('nest-collaborators', () => ({
  fallbackPolicies: { getOptions: () => undefined },
  jobScheduler: {
    startJob: (job) => job.start(),
    reportMissingModule: (className) =>
      new Logger('Retry').warn(
        `The periodic jobs of ${className} need RetryModule.forRoot() in the root module to run.`,
      ),
  },
  logFilter: () => true,
}));

import type { INestApplicationContext } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { getGlobalState } from '../util/global-state.js';
import { noop } from '../core/callbacks.js';
import type { GiveUpEvent, RetryAttemptEvent, RetryEvent } from '../core/events.js';
import { type Fields, parseFields } from '../core/options/parse-fields.js';
import { booleanSchema, createIntegerSchema } from '../core/options/schemas.js';
import { type PolicyState, policyStateObservers } from '../core/policy/policy-state.js';
import type { RetryPolicy } from '../core/policy/retry-policy.js';
import { defaultServices, type RuntimeServices } from '../core/runtime/runtime-services.js';
import { standaloneRuntime } from '../core/runtime/runtime.js';
import { collaborators } from '../nest/collaborators.js';
// Before `install` saves the default services, so that `restore` brings back the connected ones.
import '../nest/connect-engine.js';
import { ApplicationState } from '../nest/application-state.js';
import { RetryService } from '../nest/retry.service.js';
import { IterableWeakSet } from '../util/iterable-weak-set.js';
import { createSeededRandom } from '../simulator/random.js';
import { DefaultPolicySource } from './default-policy-source.js';
import { EventRecorder } from './event-recorder.js';
import { FaultInjector, type InjectedFailureOptions } from './fault-injector.js';
import { runJob } from './run-job.js';
import { createSkippingServices } from './skipping-services.js';

export interface RetryTestOptions {
  /** Seeds the jitter, again at each `reset()`. Default 1. */
  seed?: number;
  /** Ends each backoff at once. Turn it off to step through the delays with fake timers. Default true. */
  skipWaits?: boolean;
  /** Logs retries, give-ups and the other events as an application does. Hook errors are always logged. Default false. */
  logging?: boolean;
}

/** The readers cover the latest 10,000 events since `reset()`. `policy` is a name, or `Class.method` if inline. */
export interface RetryTestKit {
  /** Clears events, budgets, breakers, directives and injected faults, and reseeds the jitter. For `beforeEach`. */
  readonly reset: () => void;
  /** The attempts that failed and were followed by a retry delay. */
  readonly retries: (policy?: string) => RetryAttemptEvent[];
  /** The retry delays in milliseconds, including those that were skipped. */
  readonly waits: (policy?: string) => number[];
  /** The calls that ended without a result. */
  readonly giveUps: (policy?: string) => GiveUpEvent[];
  /** Events of every type, in order. */
  readonly events: (policy?: string) => RetryEvent[];
  /** Fails the next attempts of a policy, before their operation runs or after it has succeeded. */
  readonly injectFailure: (policy: string | RetryPolicy, options?: InjectedFailureOptions) => void;
  /** Opens the breaker of a policy in every partition. If it has none, rejects its calls until `reset()`. */
  readonly openCircuit: (policy: string | RetryPolicy) => void;
  /** Runs a `@Periodic` job once, with its retries, and rejects if that fails. `name` is `Class.method` if it has no other. */
  readonly runJob: (app: INestApplicationContext, name: string) => Promise<void>;
  /** A working `RetryService` for `new Service(retryService)`. Each name is a policy with the default options. */
  readonly createRetryService: () => RetryService;
  /** Undoes `configureRetryForTests()`. */
  readonly restore: () => void;
}

interface Installation {
  readonly kit: RetryTestKit;
  configure(options: RetryTestOptions): void;
}

const FIELDS: Fields<RetryTestOptions> = {
  seed: createIntegerSchema(0),
  skipWaits: booleanSchema,
  logging: booleanSchema,
};
const active = getGlobalState<{ installation?: Installation }>('test-kit', () => ({}));

function install(): Installation {
  const originalServices: RuntimeServices = { ...defaultServices };
  const originalCollaborators = { ...collaborators };
  const settings = { seed: 1, skipWaits: true, logging: false };
  const states = new IterableWeakSet<PolicyState>();
  const recorder = new EventRecorder();
  let injector: FaultInjector | undefined;

  // Installed on demand, because it takes every call off the fast path.
  const getInjector = (): FaultInjector => (defaultServices.attemptInterceptor = injector ??= new FaultInjector());
  const applySettings = (): void => {
    const services = settings.skipWaits ? createSkippingServices() : originalServices;
    Object.assign(defaultServices, services, {
      random: createSeededRandom(settings.seed),
      attemptInterceptor: injector,
    });
  };
  const trackState = (state: PolicyState): void => {
    // A simulation has services of its own.
    if (state.runtime.services !== defaultServices) return;
    states.add(state);
    recorder.addRuntime(state.runtime);
  };
  const retries = (policy?: string): RetryAttemptEvent[] =>
    recorder.getEvents(policy).filter((event) => event.type === 'retry');

  const kit: RetryTestKit = {
    reset: () => {
      if (active.installation?.kit !== kit) return;
      for (const state of states.toArray()) state.reset();
      for (const { directives } of recorder.runtimes) for (const { id } of directives.getAll()) directives.remove(id);
      recorder.clear();
      injector?.warnOfUnusedFaults();
      injector = undefined;
      applySettings();
    },
    retries,
    waits: (policy) => retries(policy).map(({ delay }) => delay),
    giveUps: (policy) => recorder.getEvents(policy).filter((event) => event.type === 'give-up'),
    events: (policy) => recorder.getEvents(policy),
    injectFailure: (policy, options = {}) => getInjector().injectFailure(policy, options),
    openCircuit: (policy) => getInjector().openCircuit(policy, states.toArray()),
    runJob,
    createRetryService: () => new RetryService(ApplicationState.getOrCreate(new ModulesContainer())),
    restore: () => {
      if (active.installation?.kit !== kit) return;
      active.installation = undefined;
      recorder.stop();
      Object.assign(collaborators, originalCollaborators);
      Object.assign(defaultServices, originalServices);
      policyStateObservers.delete(trackState);
    },
  };

  collaborators.fallbackPolicies = new DefaultPolicySource();
  collaborators.jobScheduler = { startJob: noop, reportMissingModule: noop };
  // Nothing else would show a bug in a hook, so `fault` events are always logged.
  collaborators.logFilter = (event) => settings.logging || event.type === 'fault';
  policyStateObservers.add(trackState);
  for (const runtime of [standaloneRuntime, ...ApplicationState.getOpenApplications().map(({ runtime }) => runtime)])
    recorder.addRuntime(runtime);
  applySettings();
  return {
    kit,
    configure: (options) => {
      if (Object.keys(options).length === 0) return;
      Object.assign(settings, options);
      applySettings();
    },
  };
}

/**
 * Skips retry delays, seeds the jitter, disables logging, gives unknown policies the defaults and disables periodic jobs.
 * A later call returns the same kit, and changes only the options that it is given.
 */
export function configureRetryForTests(options: RetryTestOptions = {}): RetryTestKit {
  const parsedOptions = parseFields(FIELDS, options, 'configureRetryForTests()');
  const installation = (active.installation ??= install());
  installation.configure(parsedOptions);
  return installation.kit;
}

import { RetryConfigError } from '../../core/errors.js';
import { type Fields, parseField, parseFields } from '../../core/options/parse-fields.js';
import type { Duration } from '../../core/options/retry-options.js';
import { nameSchema, periodSchema } from '../../core/options/schemas.js';
import { type Spread, spreadSchema } from '../../periodic/ticker.js';
import { ClassAnnotations, formatMethodName } from './class-annotations.js';
import { assertMethodTarget } from './decorator-target.js';
import { collaborators } from '../collaborators.js';
import { addInjectionListener } from '../inject-application.js';
import { RetryParameters } from './parameter.decorators.js';
import type { ApplicationState } from '../application-state.js';
import { RETRY_CONFIG } from '../retry-module.options.js';
import { type RetryableOptions, MethodPolicyBinding } from '../method-policy-binding.js';

export interface PeriodicOptions {
  /** The job's name in logs and directives. Default `Class.method`. */
  name?: string;
  /** Where in each period the run falls. Default `'slot'`. */
  spread?: Spread;
  /** Retries a failed run: anything that `@Retryable` takes. Default: a failed run waits for the next. */
  policy?: RetryableOptions;
  /** A tag by which a directive can skip the job. Default: the policy's. */
  feature?: string;
}

interface ParsedPeriodicOptions extends Omit<PeriodicOptions, 'policy'> {
  policy?: MethodPolicyBinding;
}

export interface PeriodicMethod extends ParsedPeriodicOptions {
  readonly label: string;
  readonly key: string | symbol;
  readonly period: number;
  readonly parameters: RetryParameters;
}

export const periodicMethods = new ClassAnnotations<PeriodicMethod>('jobs');

const FIELDS: Fields<ParsedPeriodicOptions> = {
  name: nameSchema,
  spread: spreadSchema,
  policy: (input, errorPrefix) => new MethodPolicyBinding(errorPrefix, input),
  feature: nameSchema,
};

function warnIfJobsCannotRun(application: ApplicationState, instance: object): void {
  if (application.container.isProvidedInRoot(RETRY_CONFIG)) return;
  collaborators.jobScheduler.reportMissingModule(instance.constructor.name);
}

/**
 * Runs a method of a singleton provider about once per `period` (ms or text such as `'5m'`), at times that differ
 * from one process to the next. It needs `RetryModule`.
 */
export function Periodic(period: Duration, options: PeriodicOptions = {}): MethodDecorator {
  return (target, key, descriptor) => {
    assertMethodTarget('@Periodic()', target, key, descriptor);
    const errorPrefix = formatMethodName(target, key);
    if (typeof target === 'function')
      throw new RetryConfigError(`${errorPrefix}: @Periodic() needs a method that is not static.`);
    periodicMethods.add(target, {
      ...parseFields(FIELDS, options, errorPrefix),
      label: errorPrefix,
      key,
      period: parseField(periodSchema, period, errorPrefix, 'period'),
      parameters: new RetryParameters(target, key),
    });
    addInjectionListener(target, 'jobs', warnIfJobsCannotRun);
  };
}

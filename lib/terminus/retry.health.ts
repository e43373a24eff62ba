import { Inject, Injectable } from '@nestjs/common';
import * as terminus from '@nestjs/terminus';
import * as v from 'valibot';
import { RetryConfigError } from '../core/errors.js';
import { type Fields, parseFields } from '../core/options/parse-fields.js';
import { createIntegerSchema, createSchema, nameSchema } from '../core/options/schemas.js';
import type { PolicyStats } from '../core/policy/stats.js';
import { formatNames } from '../nest/policy.registry.js';
import { RetryService } from '../nest/retry.service.js';

export interface RetryHealthOptions {
  /** The names of the policies to report. Default: every entry of `RetryService.stats()`. */
  policies?: readonly string[];
  /** The number of consecutive failed attempts at which a policy is degraded. Default 3. */
  failureThreshold?: number | string;
}

const ERROR_PREFIX = 'RetryHealthIndicator.check()';
const FIELDS: Fields<{ policies: string[]; failureThreshold: number }> = {
  policies: createSchema('a list of policy names', v.array(nameSchema.schema)),
  failureThreshold: createIntegerSchema(1),
};

/** Terminus has `degraded` from version 12. Version 11 drops an entry whose status it does not know. */
const { HealthIndicatorService } = terminus as Partial<typeof terminus>;
const supportsDegraded = HealthIndicatorService !== undefined && 'degraded' in new HealthIndicatorService().check('');

function isDegraded({ paused, circuitBreaker, failuresInARow }: PolicyStats, failureThreshold: number): boolean {
  return paused || failuresInARow >= failureThreshold || (circuitBreaker?.state ?? 'closed') !== 'closed';
}

/**
 * Reports what real calls have observed, so a health check puts no load on a dependency. It never reports `down`: an
 * outage of a shared dependency would then remove every instance from service. Add it to a module's `providers`.
 */
@Injectable()
export class RetryHealthIndicator {
  constructor(@Inject(RetryService) private readonly retry: RetryService) {}

  /** Returns one entry for each policy, keyed by its name, with the fields of `RetryService.stats()`. */
  check(options: RetryHealthOptions = {}): terminus.HealthIndicatorResult {
    const { policies, failureThreshold = 3 } = parseFields(FIELDS, options, ERROR_PREFIX);
    const statsByName = Map.groupBy(this.retry.stats(), ({ policy }) => policy);
    const entries = (policies ?? [...statsByName.keys()]).map((name) => {
      const candidates = statsByName.get(name);
      if (!candidates) {
        const knownNames = formatNames(statsByName.keys());
        throw new RetryConfigError(`${ERROR_PREFIX}: no policy is named "${name}". Use one of: ${knownNames}.`);
      }
      // Methods with inline options can have the same name and separate state.
      const degradedStats = candidates.find((stats) => isDegraded(stats, failureThreshold));
      const { policy, ...stats } = degradedStats ?? candidates[0]!;
      const status = degradedStats && supportsDegraded ? 'degraded' : 'up';
      return [policy, { status, degraded: degradedStats !== undefined, ...stats }];
    });
    return Object.fromEntries(entries) as terminus.HealthIndicatorResult;
  }
}

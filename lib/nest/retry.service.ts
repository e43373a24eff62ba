import { Inject, Injectable } from '@nestjs/common';
import { Observable } from 'rxjs';
import { equalsIgnoreCase } from '../core/directives/directive-registry.js';
import { RetryConfigError } from '../core/errors.js';
import type { RetryEvent } from '../core/events.js';
import type { PartitionKey } from '../core/options/retry-options.js';
import { createPolicyFromResolver, type RetryPolicy } from '../core/policy/retry-policy.js';
import type { PolicyState } from '../core/policy/policy-state.js';
import { collectPartitionStats, collectStates, type PartitionStats, type PolicyStats } from '../core/policy/stats.js';
import { ApplicationState } from './application-state.js';
import { formatNames } from './policy.registry.js';
import { ReferenceResolver } from './resolvers/reference-resolver.js';

/** The application's policies, their events and their live state. */
@Injectable()
export class RetryService {
  /** Every retry, give-up, rejection, breaker change, directive, shed request and hook error of this application. */
  readonly events$ = new Observable<RetryEvent>((subscriber) =>
    this.application.runtime.subscribe((event) => subscriber.next(event)),
  );
  private readonly policies = new Map<string, RetryPolicy>();

  /** @internal */
  constructor(@Inject(ApplicationState) private readonly application: ApplicationState) {}

  /** A registered policy. It can be requested in a constructor: an unknown name then stops start-up. */
  policy(name: string): RetryPolicy {
    let policy = this.policies.get(name);
    if (policy) return policy;
    const resolver = new ReferenceResolver(String(name).trim(), this.application, 'RetryService.policy()', this);
    if (this.application.hasStarted) void resolver.current;
    this.application.callSiteResolvers.set(resolver, resolver);
    this.policies.set(name, (policy = createPolicyFromResolver(resolver)));
    return policy;
  }

  /** The live state of each policy, and of each decorated method that has its own. It never throws. */
  stats(): PolicyStats[] {
    return this.application.getStats();
  }

  /** The live state of each partition of the policy `name`, which is the `policy` of an entry in `stats()`. */
  getPartitionStats(name: string): PartitionStats[] {
    return this.findStates(name, 'RetryService.getPartitionStats()').flatMap(collectPartitionStats);
  }

  /**
   * Closes the circuit breaker of one `partition` of the policy `name`, or of all its partitions, in this process.
   * Returns the number of circuits that were open or half-open.
   */
  resetCircuit(name: string, partition?: PartitionKey): number {
    const errorPrefix = 'RetryService.resetCircuit()';
    const states = this.findStates(name, errorPrefix);
    if (!states.some(({ options }) => options.circuitBreaker)) {
      throw new RetryConfigError(`${errorPrefix}: the retry policy "${name}" has no circuitBreaker.`);
    }
    const expectedKey = partition?.toString();
    const breakers = states
      .flatMap((state) => state.getAllPartitions())
      .filter(({ key }) => expectedKey === undefined || key === expectedKey)
      .flatMap(({ circuitBreaker }) => (circuitBreaker && circuitBreaker.state !== 'closed' ? [circuitBreaker] : []));
    for (const breaker of breakers) breaker.close();
    return breakers.length;
  }

  /** Ends every waiting call with its last error. Later calls get one attempt. Closing the application does this too. */
  shutdown(): void {
    this.application.runtime.shutdown();
  }

  /** Ignores case, as directives do. Methods with inline options can have the same name and separate states. */
  private findStates(name: string, errorPrefix: string): PolicyState[] {
    const allStates = collectStates(this.application.resolvers);
    const states = allStates.filter(({ options }) => equalsIgnoreCase(options.name, String(name).trim()));
    if (states.length > 0) return states;
    const knownNames = formatNames(allStates.map(({ options }) => options.name));
    throw new RetryConfigError(`${errorPrefix}: no policy is named "${name}". Use one of: ${knownNames}.`);
  }
}

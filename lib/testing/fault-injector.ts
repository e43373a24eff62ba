import { Logger } from '@nestjs/common';
import * as v from 'valibot';
import { markFailure } from '../classification/mark-failure.js';
import { type Fields, parseField, parseFields } from '../core/options/parse-fields.js';
import { createEnumSchema, createNumberSchema, createSchema, nameSchema } from '../core/options/schemas.js';
import type { PolicyState } from '../core/policy/policy-state.js';
import { isPolicy, RESOLVER, type RetryPolicy } from '../core/policy/retry-policy.js';
import { collectStates } from '../core/policy/stats.js';
import type { Rejection } from '../core/reasons.js';
import type { AttemptInterceptor, InterceptedCall, InterceptedTask } from '../core/runtime/attempt-interceptor.js';

export interface InjectedFailureOptions {
  /** The value that the attempts fail with. Default: a `transient` error before, and an `ambiguous` one after. */
  error?: unknown;
  /** The number of attempts to fail, or `Infinity`. Default 1. */
  count?: number;
  /** Whether an attempt fails instead of running its operation, or after that has succeeded. Default `'before'`. */
  when?: 'before' | 'after';
}

const FIELDS: Fields<InjectedFailureOptions> = {
  error: createSchema('any value', v.any()),
  count: createNumberSchema('an integer from 1, or Infinity', (value) => value >= 1 && Math.floor(value) === value),
  when: createEnumSchema('before', 'after'),
};

/** Selects the calls of one policy, and records whether there was any. */
class PolicyMatcher {
  hasMatchedCall = false;
  private readonly target: string | RetryPolicy;

  constructor(
    policy: string | RetryPolicy,
    readonly errorPrefix: string,
  ) {
    this.target = isPolicy(policy) ? policy : parseField(nameSchema, policy, errorPrefix, 'policy');
  }

  get description(): string {
    return typeof this.target === 'string' ? `the policy "${this.target}"` : 'the given RetryPolicy';
  }

  matchesState(state: InterceptedCall['policy']['state']): boolean {
    const { target } = this;
    return typeof target === 'string' ? state.options.name === target : collectStates([target[RESOLVER]])[0] === state;
  }

  matchesCall({ policy }: InterceptedCall): boolean {
    const isMatch = policy.options.name === this.target || this.matchesState(policy.state);
    this.hasMatchedCall ||= isMatch;
    return isMatch;
  }
}

interface InjectedFailure extends Required<InjectedFailureOptions> {
  readonly matcher: PolicyMatcher;
}

interface OpenedCircuit {
  readonly matcher: PolicyMatcher;
  /** Each breaker is opened once, so that it can recover. */
  readonly openedBreakers: WeakSet<object>;
}

function openBreakerOnce({ openedBreakers }: OpenedCircuit, breaker: { open(): void }): void {
  if (openedBreakers.has(breaker)) return;
  openedBreakers.add(breaker);
  breaker.open();
}

function createError({ error, when }: InjectedFailure): unknown {
  if (error !== undefined) return error;
  const kind = when === 'before' ? 'transient' : 'ambiguous';
  return markFailure(new Error(`The test kit injected a failure ${when} the operation`), kind);
}

/** Holds the failures and open circuits that one test has injected. */
export class FaultInjector implements AttemptInterceptor {
  private readonly failures: InjectedFailure[] = [];
  private readonly circuits: OpenedCircuit[] = [];

  injectFailure(policy: string | RetryPolicy, options: InjectedFailureOptions): void {
    const matcher = new PolicyMatcher(policy, 'injectFailure()');
    const { error, count = 1, when = 'before' } = parseFields(FIELDS, options, matcher.errorPrefix);
    this.failures.push({ matcher, error, count, when });
  }

  /** Opens the breakers in `knownStates` now, for stats and health checks, and each later one at its first call. */
  openCircuit(policy: string | RetryPolicy, knownStates: PolicyState[]): void {
    const circuit = { matcher: new PolicyMatcher(policy, 'openCircuit()'), openedBreakers: new WeakSet() };
    this.circuits.push(circuit);
    const states = isPolicy(policy) ? collectStates([policy[RESOLVER]]) : knownStates;
    for (const state of states.filter((candidate) => circuit.matcher.matchesState(candidate))) {
      for (const { circuitBreaker } of state.getAllPartitions())
        if (circuitBreaker) openBreakerOnce(circuit, circuitBreaker);
      circuit.matcher.hasMatchedCall ||= Boolean(state.options.circuitBreaker);
    }
  }

  /** A misspelt name would otherwise let a test pass without its fault. */
  warnOfUnusedFaults(): void {
    for (const { matcher } of [...this.failures, ...this.circuits]) {
      if (matcher.hasMatchedCall) continue;
      new Logger('Retry').warn(`${matcher.errorPrefix} had no effect, because no call used ${matcher.description}.`);
    }
  }

  getRejection(call: InterceptedCall): Rejection | undefined {
    const { circuitBreaker } = call.partition;
    const circuits = this.circuits.filter(({ matcher }) => matcher.matchesCall(call));
    if (!circuitBreaker) return circuits.length > 0 ? { reason: 'circuit-open' } : undefined;
    for (const circuit of circuits) openBreakerOnce(circuit, circuitBreaker);
    return undefined;
  }

  startAttempt(call: InterceptedCall, task: InterceptedTask, startOperation: () => void): void {
    const failure = this.failures.filter(({ matcher }) => matcher.matchesCall(call)).find(({ count }) => count > 0);
    if (!failure) return startOperation();
    failure.count--;
    if (failure.when === 'before') return task.fail(createError(failure));

    const fail = task.fail.bind(task);
    let isPending = true;
    const replaceResult = (): false => {
      isPending = false;
      fail(createError(failure));
      return false;
    };
    task.succeed = task.emit = task.complete = replaceResult;
    task.fail = (...args) => {
      // The operation failed by itself, so the injection is left for the next attempt.
      if (isPending) failure.count++;
      isPending = false;
      fail(...args);
    };
    startOperation();
  }
}

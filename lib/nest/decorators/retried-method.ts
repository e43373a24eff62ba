import { Logger } from '@nestjs/common';
import { isObservable, Observable } from 'rxjs';
import { isThenable, noop } from '../../core/callbacks.js';
import { findOneShotInputs } from '../../core/context/one-shot-inputs.js';
import { getCurrentScope } from '../../core/context/scope.js';
import type { Attempt } from '../../core/execution/attempt.js';
import type { CallRequest, Operation } from '../../core/execution/driver.js';
import { createFirstAttempt, runPromise } from '../../core/execution/execute.js';
import { type IterationStart, runIterable } from '../../core/execution/iterable-driver.js';
import type { ResolvedPolicy } from '../../core/policy/resolved-policy.js';
import type { StreamRequest } from '../../rxjs/observable-driver.js';
import { runStream } from '../../rxjs/run-stream.js';
import { startWhenResolved } from '../../rxjs/start-when-resolved.js';
import type { MethodPolicyBinding } from '../method-policy-binding.js';
import { DeferredInvocation, type StartedAttempt } from './deferred-invocation.js';
import type { RetryParameters } from './parameter.decorators.js';

export type Method = (this: unknown, ...args: unknown[]) => unknown;
/** A `generator` does no work until it is read. Another method that returns an `iterable` may. */
export type MethodKind = 'promise' | 'observable' | 'iterable' | 'generator';

type Request = CallRequest<unknown> & { readonly self: object | undefined; readonly args: unknown[] };

/** Replaces `this` when a method is called detached. */
const NO_INSTANCE = Object.freeze({});

/** Runs the calls of one decorated method. */
export class RetriedMethod {
  private readonly operation: Operation<unknown>;
  private hasWarned = false;

  /** `mayReturnIterable` is false if the declared type is a class, whose methods a wrapper would not have. */
  constructor(
    method: Method,
    private readonly binding: MethodPolicyBinding,
    private readonly parameters: RetryParameters,
    private kind: MethodKind | undefined,
    private readonly mayReturnIterable: boolean,
  ) {
    this.operation = function (attempt, args) {
      return method.apply(this, parameters.fillArguments(args!, attempt));
    };
  }

  call(self: object | undefined, args: unknown[]): unknown {
    if (this.kind === 'promise') return this.callAsPromise(self, args);
    if (!this.kind) return this.detectReturnKind(self, args);
    const invocation = new DeferredInvocation(() => this.createRequest(self, args));
    if (this.kind !== 'generator')
      invocation.startUnlessConsumed((request) => this.startAttempt(request), this.reportUnconsumedError);
    return this.kind === 'observable' ? this.createObservable(self, invocation) : this.createIterable(self, invocation);
  }

  private createRequest(self: object | undefined, args: unknown[]): Request {
    const signal = this.parameters.getCallerSignal(args);
    const oneShotInputs = findOneShotInputs(args);
    return { operation: this.operation, signal, self, args, oneShotInputs };
  }

  private callAsPromise(self: object | undefined, args: unknown[]): Promise<unknown> {
    try {
      return this.runWhenResolved(this.createRequest(self, args));
    } catch (error) {
      return Promise.reject(error);
    }
  }

  private runWhenResolved(request: Request, runningAttempt?: Attempt): Promise<unknown> {
    const resolver = this.binding.getResolver(request.self ?? NO_INSTANCE);
    const policy = resolver.current;
    if (policy) return runPromise(policy, request, getPartitionKey(policy, request), runningAttempt);
    return runAfterResolution(resolver.resolve(), request, runningAttempt);
  }

  private createObservable(self: object | undefined, invocation: DeferredInvocation<Request>): Observable<unknown> {
    const { context } = invocation;
    return new Observable((subscriber) => {
      const { request, runningAttempt } = context.runInAsyncScope(() => invocation.consume());
      const start = (policy: ResolvedPolicy): void =>
        runStream(
          policy,
          request as StreamRequest<unknown>,
          subscriber,
          getPartitionKey(policy, request),
          runningAttempt,
        );
      startWhenResolved(this.binding.getResolver(self ?? NO_INSTANCE), subscriber, (policy) =>
        context.runInAsyncScope(start, undefined, policy),
      );
    });
  }

  private createIterable(self: object | undefined, invocation: DeferredInvocation<Request>): AsyncGenerator<unknown> {
    const { context } = invocation;
    const prepare = (): IterationStart<unknown> | Promise<IterationStart<unknown>> => {
      const { request, runningAttempt } = context.runInAsyncScope(() => invocation.consume());
      const createStart = (policy: ResolvedPolicy): IterationStart<unknown> => {
        const partitionKey = getPartitionKey(policy, request);
        return { policy, partitionKey, request: request as CallRequest<AsyncIterable<unknown>>, runningAttempt };
      };
      const resolver = this.binding.getResolver(self ?? NO_INSTANCE);
      const policy = resolver.current;
      return policy ? createStart(policy) : resolver.resolve().then(createStart);
    };
    return runIterable(prepare, (step) => context.runInAsyncScope(step));
  }

  /** Calls the method before its policy is known. */
  private startAttempt({ self, args }: Request): StartedAttempt {
    const attempt = createFirstAttempt(getCurrentScope(), true, false);
    try {
      const result = attempt.scope!.run(() => this.callAndConvert(self, attempt, args));
      return { attempt, getResult: () => result };
    } catch (error) {
      // The scope stays open, because the method may have started a request before it threw.
      const getResult = (): never => {
        throw error;
      };
      return { attempt, getResult };
    }
  }

  /** A lazy thenable starts its work when it is converted, which must happen in the attempt's scope. */
  private callAndConvert(self: object | undefined, attempt: Attempt, args: unknown[]): unknown {
    const result = this.operation.call(self, attempt, args);
    return !isObservable(result) && isThenable(result) ? Promise.resolve(result) : result;
  }

  private detectReturnKind(self: object | undefined, args: unknown[]): unknown {
    const request = this.createRequest(self, args);
    const started = this.startAttempt(request);
    try {
      const result = started.getResult();
      const invocation = new DeferredInvocation(() => this.createRequest(self, args), { request, ...started });
      if (isObservable(result)) {
        this.kind = 'observable';
        return this.createObservable(self, invocation);
      }
      if (isThenable(result)) {
        this.kind = 'promise';
        // It may reject before the policy is resolved.
        result.then(undefined, noop);
        return Promise.try(() => this.runWhenResolved(invocation.consume().request, started.attempt));
      }
      if (this.mayReturnIterable && Symbol.asyncIterator in Object(result)) {
        this.kind = 'iterable';
        return this.createIterable(self, invocation);
      }
      return result;
    } finally {
      if (!this.kind) {
        started.attempt.scope!.close();
        this.warnOfUnknownKind();
      }
    }
  }

  /** Without the decorator, the caller would have got this error. Its message may hold arguments, so it is omitted. */
  private readonly reportUnconsumedError = (): void => {
    new Logger('Retry').warn(`${this.binding.label} threw, and its stream has no subscriber yet to receive the error.`);
  };

  private warnOfUnknownKind(): void {
    if (this.hasWarned) return;
    this.hasWarned = true;
    new Logger('Retry').warn(
      `${this.binding.label} is not retried, because it threw or gave a plain value before it ever gave a Promise or an ` +
        'Observable. Make it async, or declare its return type.',
    );
  }
}

function getPartitionKey(policy: ResolvedPolicy, { self, args }: Request): unknown {
  return policy.options.partitionBy?.apply(self, args);
}

async function runAfterResolution(
  pending: Promise<ResolvedPolicy>,
  request: Request,
  runningAttempt?: Attempt,
): Promise<unknown> {
  const policy = await pending;
  return runPromise(policy, request, getPartitionKey(policy, request), runningAttempt);
}

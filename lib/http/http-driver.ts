import { classifyFailure } from '../classification/classify-failure.js';
import type { Failure } from '../classification/failure.js';
import { annotateFailure } from '../classification/mark-failure.js';
import { IDEMPOTENT_METHODS } from '../core/context/observed-request.js';
import { RetryResultError } from '../core/errors.js';
import type { AttemptTask } from '../core/execution/attempt-task.js';
import type { Attempt } from '../core/execution/attempt.js';
import { Call } from '../core/execution/call.js';
import type { CallInput, Driver } from '../core/execution/driver.js';
import type { ResolvedPolicy } from '../core/policy/resolved-policy.js';
import type { GiveUpReason } from '../core/reasons.js';
import { isExhaustedSince, recordExhaustion } from '../core/retry/exhaustion-log.js';
import { getGiveUpInfo, recordGiveUp } from '../core/retry/give-up-registry.js';
import {
  allowsFallback,
  classifyForRetry,
  evaluateFailure,
  getNonRetryableReason,
} from '../core/retry/retry-decision.js';
import { formatRetryContext } from '../headers/retry-context.js';
import { applyRetryControlHeader } from './apply-retry-control.js';
import { abortBodyWith, claimUpload, closeUpload, releaseBody } from './bodies.js';
import type { HttpRetryOptions, RequestRetryOptions } from './http-options.js';
import { HttpStatusError } from './http-status-error.js';
import {
  type AttemptRequest,
  type HttpResponse,
  type HttpTransport,
  isSafeMethod,
  omitEmptyHeaders,
} from './http-transport.js';

/** The response of an attempt. */
interface AttemptResult<R> {
  readonly response: R;
  /** The error that the client threw for this response. */
  readonly clientError: unknown;
  /** Represents a failing status for which the client throws nothing. */
  statusError?: HttpStatusError<R>;
}

/** Drives one HTTP request, whichever client sends it. It ends as the client would have ended on the last attempt. */
export class HttpDriver<R extends HttpResponse> implements Driver<R> {
  readonly request: CallInput;
  private readonly call: Call<R>;
  private readonly result = Promise.withResolvers<R>();
  /** Kept until the next attempt starts, because the call can still give up during its delay. */
  private lastResult: AttemptResult<R> | undefined;

  constructor(
    private readonly policy: ResolvedPolicy,
    private readonly transport: HttpTransport<R>,
    private readonly options: HttpRetryOptions,
    private readonly createBody: RequestRetryOptions['body'],
    /** True if the `idempotent` option is set, and not derived from the method or a key. */
    private readonly isDeclaredIdempotent: boolean,
  ) {
    this.request = { signal: transport.signal, args: transport.args };
    this.call = new Call(policy, policy.state.getPartition(transport.origin), this);
  }

  get isRead(): boolean {
    const { method } = this.transport;
    return IDEMPOTENT_METHODS.has(method) && method !== 'PUT' && method !== 'DELETE';
  }

  /** A late PUT or DELETE could overwrite a later write, so the method alone allows hedging only for a read. */
  get allowsHedging(): boolean {
    return (this.isRead || this.isDeclaredIdempotent) && !(this.transport.oneShotBody && !this.createBody);
  }

  get reliesOnKey(): boolean {
    const { transport } = this;
    return !IDEMPOTENT_METHODS.has(transport.method) && Boolean(transport.getRequestHeader('idempotency-key'));
  }

  run(): Promise<R> {
    const { call, result } = this;
    call.start();
    const stopListening = this.transport.onCancel?.(() => call.abort(this.request.signal?.reason));
    return stopListening ? result.promise.finally(stopListening) : result.promise;
  }

  startAttempt(task: AttemptTask<R>): void {
    this.setLastResult(undefined);
    task.handle = this.sendAttempt(task).catch((error: unknown) => task.fail(error));
  }

  cancelAttempt(task: AttemptTask<R>): Promise<unknown> | undefined {
    return task.handle as Promise<unknown> | undefined;
  }

  getRetryBlocker(_delayMs: number, failure: Failure): GiveUpReason | undefined {
    if (this.isIdempotencyDisabled && failure.kind === 'ambiguous') return 'not-idempotent';
    return this.transport.oneShotBody && !this.createBody ? 'not-replayable' : undefined;
  }

  /** If `error` only represents a response, the caller gets the response. */
  rejectCall(error: unknown): void {
    const { lastResult } = this;
    if (lastResult?.statusError && error === lastResult.statusError) {
      this.describeResponse(lastResult.response, error);
      return this.result.resolve(lastResult.response);
    }
    const hasResponse = error instanceof RetryResultError || (error !== undefined && error === lastResult?.clientError);
    if (!hasResponse) this.setLastResult(undefined);
    this.result.reject(error);
  }

  runFallback(fallback: () => unknown): void {
    const { transport, lastResult } = this;
    Promise.try(async () => {
      const response = transport.fromFallback(await fallback());
      // The fallback may return the last body, which must then stay readable.
      const body = lastResult && transport.getBodyStream(lastResult.response);
      if (body !== transport.getBodyStream(response)) releaseBody(body);
      return response;
    }).then(this.result.resolve, (error: unknown) => this.rejectCall(error));
  }

  private async sendAttempt(task: AttemptTask<R>): Promise<void> {
    const { transport, options, createBody, policy } = this;
    const { signal } = transport;
    const { attempt } = task;
    const scope = attempt.scope!;
    const { method, origin } = transport;
    const headers =
      options.attemptHeaders &&
      omitEmptyHeaders(await options.attemptHeaders({ attempt, method, origin, error: this.call.history.error }));
    const request: AttemptRequest = {
      // A signal makes a request slower, so there is one only if something can abort it.
      signal: scope.canExpire ? attempt.signal : undefined,
      headers: options.client ? { ...headers, 'Retry-Context': this.formatTags(attempt) } : headers,
      body: createBody && (await createBody()),
      redirected: false,
    };
    // The attempt may have been cancelled during a hook, and axios's adapter would still send it.
    if (task.isRunning) claimUpload(request.body ?? transport.oneShotBody);
    let response: R | undefined;
    let clientError: unknown;
    try {
      if (task.isRunning) response = await scope.run(() => transport.send(request));
    } catch (error) {
      clientError = error;
      response = transport.getErrorResponse?.(error);
    }
    if (!response || !task.isRunning) {
      closeUpload(request.body);
      releaseBody(response && transport.getBodyStream(response));
      return this.fail(task, request, clientError);
    }

    if (options.obeyRetryControl) applyRetryControlHeader(policy, transport, response);
    const body = signal && transport.getBodyStream(response);
    if (body) abortBodyWith(signal, attempt, body);
    const hasFailed = clientError !== undefined || response.status >= 400;
    const data: unknown = (hasFailed || policy.options.retryOnResult) && (await transport.inspect(response));
    if (hasFailed && request.body) closeUpload(request.body, transport.getBodyStream(response));
    if (!task.isRunning) return releaseBody(transport.getBodyStream(response));

    const result: AttemptResult<R> = { response, clientError };
    this.setLastResult(result);
    if (hasFailed) this.handleFailingStatus(task, request, result, data);
    else this.succeed(task, result);
  }

  private handleFailingStatus(
    task: AttemptTask<R>,
    request: AttemptRequest,
    result: AttemptResult<R>,
    data: unknown,
  ): void {
    const { response, clientError } = result;
    const status = { status: response.status, response, request: { method: this.transport.method }, data };
    const getError = (): unknown => clientError ?? (result.statusError ??= new HttpStatusError(status));
    const replayed = this.transport.getResponseHeader(response, 'idempotent-replayed');
    const isReplayed = this.reliesOnKey && String(replayed).trim().toLowerCase() === 'true';
    // The dependency is still working on an earlier attempt with this key.
    if (response.status === 409 && this.call.history.hasAmbiguousAttempt && !isReplayed) {
      const failure: Failure = { ...classifyFailure(getError()), kind: 'ambiguous', underlying: undefined };
      const evaluation = evaluateFailure(this.policy, getError(), task.attempt, failure);
      const giveUpReason = evaluation.giveUpReason === 'retry-on' ? undefined : evaluation.giveUpReason;
      return task.fail(getError(), { ...evaluation, outcome: 'inconclusive', giveUpReason });
    }
    if (this.isNonRetryableClientError(clientError ?? status, getError, request)) return this.succeed(task, result);
    // The underlying fetch may be a retrying one too.
    const nestedCall = task.attempt.scope!.findExhaustedCall(response);
    if (nestedCall) task.attempt.scope!.recordExhaustedCall(getError(), nestedCall);
    // The same key would only get the same stored response again.
    if (isReplayed)
      task.fail(getError(), {
        ...evaluateFailure(this.policy, getError(), task.attempt),
        giveUpReason: 'not-retryable',
      });
    else this.fail(task, request, getError());
  }

  private succeed(task: AttemptTask<R>, { response, clientError }: AttemptResult<R>): void {
    // The observer trusts the method, so an enclosing attempt would repeat this request.
    if (this.isIdempotencyDisabled && response.status < 400 && !isSafeMethod(this.transport.method)) {
      task.attempt.scope!.recordEffect(`${this.transport.method} sent, ${response.status}`);
    }
    if (!task.succeed(response)) return;
    if (clientError) this.result.reject(clientError);
    else this.result.resolve(response);
  }

  /** The core treats a method such as DELETE as idempotent, but this request has `idempotent: false`. */
  private get isIdempotencyDisabled(): boolean {
    return !this.policy.options.idempotent && IDEMPOTENT_METHODS.has(this.transport.method);
  }

  /** A status such as 404 is a normal result and not a give-up, unless `retryOn` or `fallbackOn` matches it. */
  private isNonRetryableClientError(evidence: unknown, getError: () => unknown, request: AttemptRequest): boolean {
    const { policy, call } = this;
    const { retryOn, idempotent, fallback, fallbackOn } = policy.options;
    const failure = classifyForRetry(evidence);
    if (failure.kind !== 'permanent' || (failure.status ?? 500) >= 500) return false;
    // `retryOn: 401` assumes that the request itself was rejected.
    if (retryOn && this.mayBeHandled(request) && !idempotent) return true;
    if (retryOn && !getNonRetryableReason(policy, getError(), failure, call.attemptCount)) return false;
    return !(fallback && fallbackOn && allowsFallback(policy, getError(), failure, 'not-retryable', call.attemptCount));
  }

  /** A rejection after a redirect does not undo a write that the first server handled. */
  private mayBeHandled({ redirected }: AttemptRequest): boolean {
    return redirected && !isSafeMethod(this.transport.method);
  }

  /** Adds what only the driver knows, since a custom `fetch` or adapter may send its requests unobserved. */
  private fail(task: AttemptTask<R>, request: AttemptRequest, error: unknown): void {
    if (!task.isRunning) return;
    const { method } = this.transport;
    const { kind, status } = classifyForRetry(error, this.policy.options.retryNested);
    const isUnsafe = this.isIdempotencyDisabled || !IDEMPOTENT_METHODS.has(method);
    const mayBeApplied =
      kind === 'transient' || kind === 'throttled'
        ? this.mayBeHandled(request)
        : isUnsafe && (kind === 'unknown' || kind === 'server');
    if (mayBeApplied) task.attempt.scope!.recordEffect(status ? `${method} sent, ${status}` : `${method} sent`);
    task.fail(error);
  }

  /** The caller gets `response` instead of `statusError`, and may throw it as the `cause` of an error of its own. */
  private describeResponse(response: R, statusError: unknown): void {
    const { parentScope } = this.call;
    const info = getGiveUpInfo(statusError);
    const exhaustedCall = parentScope?.findExhaustedCall(statusError);
    if (info) recordGiveUp(response, info);
    if (isExhaustedSince(statusError, 0)) recordExhaustion(response);
    if (exhaustedCall) parentScope!.recordExhaustedCall(response, exhaustedCall);
    // A response shows neither its method nor its body, which can both change the kind.
    if (classifyForRetry(response, true).kind === classifyForRetry(statusError, true).kind) return;
    annotateFailure(response, classifyForRetry(statusError).kind);
  }

  private formatTags({ number: attempt, scope }: Attempt): string {
    const deadline =
      this.call.isRepeatable && this.call.isAbortableRead ? scope!.nearestDeadline : scope!.abortDeadline;
    const timeout = deadline - this.policy.runtime.clock.now();
    const { name: client, version } = this.options.client!;
    const { feature, priority } = this.policy.options;
    const failures = this.call.partition.consecutiveFailureCount;
    return formatRetryContext({ client, version, feature, priority, attempt, failures, timeout });
  }

  private setLastResult(result: AttemptResult<R> | undefined): void {
    if (this.lastResult) releaseBody(this.transport.getBodyStream(this.lastResult.response));
    this.lastResult = result;
  }
}

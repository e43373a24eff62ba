// Compiled against the built package, and never run. Each `@ts-expect-error` fails the check if its line compiles.
import {
  Attempt,
  backoffRetry,
  CurrentAttempt,
  getGiveUpInfo,
  InjectRetryPolicy,
  jitteredInterval,
  markFailure,
  NoRetry,
  Periodic,
  Retryable,
  type RetryControl,
  type RetryEvent,
  RetryModule,
  RetryPolicy,
  RetryPresets,
  RetrySignal,
} from 'nestjs-safe-retry';
import { type Observable, of } from 'rxjs';

declare const policy: RetryPolicy, attempt: Attempt, control: RetryControl, event: RetryEvent;
class PaymentsPolicy extends RetryPolicy {}
class NotAPolicy {}

export class Methods {
  @Retryable() async promise(_id: string, @RetrySignal() _signal?: AbortSignal, @CurrentAttempt() _attempt?: Attempt) {}
  @Retryable(PaymentsPolicy) stream(): Observable<number> {
    return of(1);
  }
  @Retryable({ policy: 'db', idempotent: true }) private async generic<T>(value: T): Promise<T> {
    return value;
  }
  @Periodic('5m', { spread: 'phase', policy: PaymentsPolicy }) async job() {}

  // @ts-expect-error: a synchronous method cannot be retried
  @Retryable() synchronous(): number {
    return 1;
  }
  // @ts-expect-error: a void method cannot be retried
  @Retryable() nothing(): void {}
  @Retryable() async *asyncGenerator() {}
  // @ts-expect-error: a synchronous generator cannot wait for a retry
  @Retryable() *generator() {}
  // @ts-expect-error: a property is not a method
  @Retryable() property = async () => {};
  // @ts-expect-error: the class does not extend RetryPolicy
  @Retryable(NotAPolicy) async wrongClass() {}
  // @ts-expect-error: other libraries' name for maxAttempts
  @Retryable({ retries: 3 }) async unknownOption() {}
  // @ts-expect-error: invalid jitter mode
  @Periodic('5m', { spread: 'random' }) async wrongSpread() {}
}

@Retryable({ policy: 'db', fallback: () => null, fallbackOn: [404, 'ENOENT'] })
export class Client {
  constructor(@InjectRetryPolicy('db') readonly db: RetryPolicy) {}
  @NoRetry() async ping() {}
}

RetryModule.forFeature({ policies: { search: { maxAttempts: 2 } } });
// @ts-expect-error: only the root module has defaults
RetryModule.forFeature({ defaults: {} });
RetryModule.forRoot({ defaults: RetryPresets.interactive, policies: { db: { maxAttempts: process.env.ATTEMPTS } } });
// @ts-expect-error: idempotent is not allowed in defaults
RetryModule.forRoot({ defaults: { idempotent: true } });
// @ts-expect-error: a policy's key is its name
RetryModule.forRoot({ policies: { db: { name: 'other' } } });
// @ts-expect-error: the factory's options are checked too
RetryModule.forRootAsync({ useFactory: () => ({ defaults: { jitter: 'some' } }) });

void (policy.execute(async () => 1) satisfies Promise<number>);
// @ts-expect-error: the result keeps its type
void (policy.execute(async () => 1) satisfies Promise<string>);
// @ts-expect-error: a promise has started already, and cannot be started again
void policy.execute(Promise.resolve(1));
// @ts-expect-error: limiter options are not allowed in with()
policy.with({ circuitBreaker: true });
// @ts-expect-error: presets are read-only
RetryPresets.startup.maxAttempts = 1;

void (of(1).pipe(backoffRetry(policy)) satisfies Observable<number>);
// @ts-expect-error: the values keep their type
void (of(1).pipe(backoffRetry()) satisfies Observable<string>);
// @ts-expect-error: an inline operator has no state
backoffRetry({ budget: true });
backoffRetry('mail');
// @ts-expect-error: the period is required
jitteredInterval();

// @ts-expect-error: invalid failure kind
markFailure(new Error(), 'temporary');
// @ts-expect-error: invalid give-up reason
void (getGiveUpInfo(new Error())?.reason === 'exhausted');
void (event.type === 'retry' && event.delay);
// @ts-expect-error: only a retry has a delay
void event.delay;
// @ts-expect-error: a directive cannot shorten delays
control.apply({ initialDelay: 0 });

// @ts-expect-error: internal
attempt.abort(new Error());
// @ts-expect-error: internal
void attempt.sequence;
// @ts-expect-error: only entry points can be imported
await import('nestjs-safe-retry/dist/esm/core/execution/call.js');

import { Injectable } from '@nestjs/common';
import { defer, lastValueFrom, type Observable } from 'rxjs';
import { getGiveUpInfo, Retryable, RetryModule, RetryPolicy } from '../../lib/index.js';

export const options = { defaults: { initialDelay: 0, maxAttempts: 2 }, policies: { mail: { maxAttempts: 3 } } };
export const createRoot = () => RetryModule.forRoot(options);

@Injectable()
export class PaymentsPolicy extends RetryPolicy {
  constructor() {
    super({ name: 'payments', maxAttempts: 5 });
  }
}

export const rejectWithError = () => Promise.reject(new Error('boom'));

/** The number of attempts shows which policy a method found. */
export class Worker {
  @Retryable() async inline() {
    return rejectWithError();
  }
  @Retryable('mail') async named() {
    return rejectWithError();
  }
  @Retryable(PaymentsPolicy) async byClass() {
    return rejectWithError();
  }
  @Retryable('payments') async byProviderName() {
    return rejectWithError();
  }
  @Retryable({ policy: 'mail', maxAttempts: 6 }) stream(): Observable<never> {
    return defer(rejectWithError);
  }
}

export const getAttemptCount = (promise) => promise.catch((error) => getGiveUpInfo(error)?.attempts ?? error);
export const getAttemptCounts = (worker) =>
  Promise.all(
    [worker.inline(), worker.named(), worker.byClass(), worker.byProviderName(), lastValueFrom(worker.stream())].map(
      getAttemptCount,
    ),
  );
export const EXPECTED_ATTEMPT_COUNTS = [2, 3, 5, 5, 6];

import { Injectable } from '@nestjs/common';
import { Attempt, CurrentAttempt, Periodic, RetryModule, RetrySignal } from '../../lib/index.js';
import { startApplication } from '../support/applications.js';

export const root = () => RetryModule.forRoot({ policies: { api: { initialDelay: 100, jitter: 'none' }, other: {} } });

export function createJobClass(work, options = {}, period = '1s') {
  @Injectable()
  class Sync {
    @Periodic(period, { spread: 'phase', ...options })
    run(@RetrySignal() signal: AbortSignal, @CurrentAttempt() attempt: Attempt) {
      return work(signal, attempt);
    }
  }
  return Sync;
}

export const run = (...args: [any, any?, any?]) =>
  startApplication({ imports: [root()], providers: [createJobClass(...args)] });
export const sinceFirst = (times) => times.map((time) => time - times[0]);

import type { RetryOptions } from 'nestjs-safe-retry';
import type { Observable } from 'rxjs';

/** The argument of one call. `failuresLeft` is the number of attempts that the operation still fails. */
export interface Job {
  failuresLeft: number;
  readonly error: Error | undefined;
  readonly key: string;
}

/**
 * The configuration of a subject. Every subject makes at most 4 attempts, with exponential backoff and jitter if
 * available.
 */
export interface Setup {
  /** The first retry delay in milliseconds. Default 500. */
  readonly delay?: number;
  /** A peer appears only in rows whose options it supports. */
  readonly options?: RetryOptions;
  readonly readsSignal?: boolean;
  readonly callerSignal?: AbortSignal;
  readonly isPartitioned?: boolean;
  /** Registers the policy in a Nest application even if no other option needs one. */
  readonly needsApplication?: boolean;
  readonly telemetry?: 'channel' | 'otel';
  /** The number of distinct operations, called in rotation. Default 1. */
  readonly sites?: number;
}

export type Operation<T> = (job: Job, signal?: AbortSignal) => T;
export type Call<T> = (job: Job) => T;

export interface Client<T> {
  /** One for each operation. */
  readonly calls: Call<T>[];
  readonly shutdown?: () => void;
  /** Returns the number of retries that telemetry has recorded. */
  readonly getObservedRetryCount?: () => number | Promise<number>;
  readonly close?: () => unknown;
}

export type Subject<T> = (operations: Operation<T>[], setup: Setup) => Client<T> | Promise<Client<T>>;
export type PromiseSubject = Subject<Promise<number>>;
export type StreamSubject = Subject<Observable<number>>;

export const RETRIES = 3;
export const DEFAULT_DELAY_MS = 500;

/** Counted by the operations, so that a subject cannot appear fast by skipping work. */
export const counters = { attempts: 0, signals: 0 };

export function assertCount(label: string, actual: number, expected: number): void {
  if (actual !== expected) throw new Error(`expected ${expected} ${label}, but counted ${actual}`);
}

/** Closures of one function share optimized code, so distinct call sites need distinct source text. */
export function compileFunction<T>(source: string, scope: Record<string, unknown>): T {
  return new Function(...Object.keys(scope), `return ${source}`)(...Object.values(scope)) as T;
}

const COUNT = 'counters.attempts++; if (signal && !signal.aborted) counters.signals++;';
const FAILS = 'job.failuresLeft > 0 && job.failuresLeft--';

export function createPromiseOperation(site: number): Operation<Promise<number>> {
  return compileFunction(
    `async function site${site}(job, signal) { ${COUNT} if (${FAILS}) throw job.error; return 1; }`,
    {
      counters,
    },
  );
}

export function createStreamOperation(site: number, Stream: typeof Observable): Operation<Observable<number>> {
  const subscribe = `(to) => { ${COUNT} if (${FAILS}) return to.error(job.error); to.next(1); to.complete(); }`;
  return compileFunction(`function site${site}(job, signal) { return new Stream(${subscribe}); }`, {
    counters,
    Stream,
  });
}

const KEYS = Array.from({ length: 100 }, (_, index) => `tenant-${index}`);

/** Jobs and their errors are created before the measurement, because a stack trace costs more than most subjects. */
export function createJobs(count: number, failures: number): Job[] {
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 0;
  const createError = (): Error => Object.assign(new Error('refused'), { code: 'ECONNREFUSED', syscall: 'connect' });
  const jobs = Array.from({ length: count }, (_, index) => ({
    failuresLeft: failures,
    error: failures > 0 ? createError() : undefined,
    key: KEYS[index % KEYS.length]!,
  }));
  Error.stackTraceLimit = stackTraceLimit;
  return jobs;
}

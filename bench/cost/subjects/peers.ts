import type { IPolicy } from 'cockatiel';
import {
  type Call,
  DEFAULT_DELAY_MS,
  type Operation,
  type PromiseSubject,
  RETRIES,
  type Setup,
  type StreamSubject,
  type Subject,
} from '../work.js';
import { createCaller, createService, decorate, type Decorator } from './services.js';

const MAX_DELAY_MS = 30_000;

/**
 * `prepare` runs once, so that a peer's options and policies are created outside the measurement, like this
 * library's.
 */
function createPeerSubject<T>(
  prepare: (setup: Setup & { delay: number }) => (operation: Operation<T>) => Call<T>,
): Subject<T> {
  return (operations, setup) => ({
    calls: operations.map(prepare({ ...setup, delay: setup.delay ?? DEFAULT_DELAY_MS })),
  });
}

function createDecoratedCaller<T>(decorator: Decorator): (operation: Operation<T>) => Call<T> {
  return (operation) => createCaller(new (decorate(createService(operation), decorator))());
}

export const promisePeers: Record<string, () => Promise<PromiseSubject>> = {
  async cockatiel() {
    const c = await import('cockatiel');
    return createPeerSubject(({ delay, options = {}, callerSignal, readsSignal }) => {
      const timeout = (ms: unknown) =>
        c.timeout(Number(ms), { strategy: c.TimeoutStrategy.Aggressive, abortOnReturn: false });
      const breaker = new c.SamplingBreaker({ threshold: 0.5, duration: 10_000, minimumRps: 2 });
      const backoff = new c.ExponentialBackoff({ initialDelay: delay, maxDelay: MAX_DELAY_MS });
      const layers = [
        options.fallback && c.fallback(c.handleAll, () => 1),
        options.totalTimeout && timeout(options.totalTimeout),
        c.retry(options.retryOnResult ? c.handleAll.orWhenResult(options.retryOnResult) : c.handleAll, {
          maxAttempts: RETRIES,
          backoff,
        }),
        options.circuitBreaker && c.circuitBreaker(c.handleAll, { halfOpenAfter: 10_000, breaker }),
        options.concurrency && c.bulkhead(Number(options.concurrency), 10_000),
        options.attemptTimeout && timeout(options.attemptTimeout),
      ].filter(Boolean) as IPolicy[];
      const policy = layers.length > 1 ? c.wrap(...layers) : layers[0]!;
      return (operation) =>
        readsSignal
          ? (job) => policy.execute(({ signal }) => operation(job, signal), callerSignal)
          : (job) => policy.execute(() => operation(job), callerSignal);
    });
  },

  async 'p-retry'() {
    const { default: pRetry } = await import('p-retry');
    return createPeerSubject(({ delay }) => {
      const options = { retries: RETRIES, minTimeout: delay, maxTimeout: MAX_DELAY_MS, randomize: true };
      return (operation) => (job) => pRetry(() => operation(job), options);
    });
  },

  async 'async-retry'() {
    const { default: retry } = await import('async-retry');
    return createPeerSubject(({ delay }) => {
      const options = { retries: RETRIES, minTimeout: delay, maxTimeout: MAX_DELAY_MS, randomize: true };
      return (operation) => (job) => retry(() => operation(job), options);
    });
  },

  async 'exponential-backoff'() {
    const { backOff } = await import('exponential-backoff');
    return createPeerSubject(({ delay }) => {
      const options = {
        numOfAttempts: RETRIES + 1,
        startingDelay: delay,
        maxDelay: MAX_DELAY_MS,
        jitter: 'full' as const,
      };
      return (operation) => (job) => backOff(() => operation(job), options);
    });
  },

  async 'typescript-retry-decorator'() {
    const { Retryable, BackOffPolicy, ExponentialBackoffStrategy } = await import('typescript-retry-decorator');
    return createPeerSubject(({ delay }) =>
      createDecoratedCaller(
        Retryable({
          maxAttempts: RETRIES,
          backOff: delay,
          backOffPolicy: BackOffPolicy.ExponentialBackOffPolicy,
          exponentialOption: {
            maxInterval: MAX_DELAY_MS,
            multiplier: 2,
            backoffStrategy: ExponentialBackoffStrategy.EqualJitter,
          },
          useConsoleLogger: false,
          useOriginalError: true,
        }),
      ),
    );
  },

  async 'nestjs-resilience'() {
    await import('./application.js');
    const r = await import('nestjs-resilience');
    return createPeerSubject(({ delay, options = {} }) => {
      const backoff = new r.EqualJitterBackoff({ baseDelay: delay });
      // Its circuit breaker stores state in this singleton, which its module normally creates.
      if (options.circuitBreaker) new r.ResilienceStatesManager({});
      const strategies = [
        ...(options.attemptTimeout ? [new r.TimeoutStrategy(Number(options.attemptTimeout))] : []),
        ...(options.circuitBreaker ? [new r.CircuitBreakerStrategy()] : []),
        new r.RetryStrategy({ maxRetries: RETRIES, backoff }),
      ];
      return createDecoratedCaller(r.UseResilience(...strategies));
    });
  },

  /** This and the next two are rate limiters. They do not retry. `rateLimit` is a number of calls per second. */
  async 'p-throttle'() {
    const { default: pThrottle } = await import('p-throttle');
    return createPeerSubject(({ options }) => pThrottle({ limit: Number(options?.rateLimit), interval: 1000 }));
  },

  async 'p-queue'() {
    const { default: PQueue } = await import('p-queue');
    return createPeerSubject(({ options }) => {
      const queue = new PQueue({ intervalCap: Number(options?.rateLimit), interval: 1000 });
      return (operation) => (job) => queue.add(() => operation(job));
    });
  },

  async bottleneck() {
    const { default: Bottleneck } = await import('bottleneck');
    return createPeerSubject(({ options }) => {
      const limiter = new Bottleneck({ minTime: 1000 / Number(options?.rateLimit) });
      return (operation) => (job) => limiter.schedule(() => operation(job));
    });
  },

  /** A circuit breaker with a timeout. It does not retry, so it does less work than the others. */
  async opossum() {
    const { default: Breaker } = await import('opossum');
    return createPeerSubject(({ options }) => (operation) => {
      const breaker = new Breaker(operation, {
        timeout: Number(options?.attemptTimeout),
        volumeThreshold: 20,
        rollingPercentilesEnabled: false,
        enableSnapshots: false,
      });
      return (job) => breaker.fire(job);
    });
  },
};

export const streamPeers: Record<string, () => Promise<StreamSubject>> = {
  async 'RxJS retry'() {
    const { retry, timer } = await import('rxjs');
    return createPeerSubject(({ delay }) => {
      const createDelay = (_: unknown, n: number) =>
        timer(Math.min(delay * 2 ** (n - 1), MAX_DELAY_MS) * (0.5 + Math.random()));
      return (operation) => (job) => operation(job).pipe(retry({ count: RETRIES, delay: createDelay }));
    });
  },

  async 'backoff-rxjs'() {
    const { retryBackoff } = await import('backoff-rxjs');
    return createPeerSubject(({ delay }) => {
      const options = { initialInterval: delay, maxInterval: MAX_DELAY_MS, maxRetries: RETRIES };
      return (operation) => (job) => operation(job).pipe(retryBackoff(options));
    });
  },
};

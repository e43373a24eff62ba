import { median } from 'd3-array';
import { measureCpuNs, getLiveHeapBytes, measureSteadyCost, type TimedRun, warmUp } from './clock.js';
import { createPromiseClient, createStreamClient } from './subjects/index.js';
import { type Call, assertCount, type Client, createJobs, type Job, RETRIES, type Setup, counters } from './work.js';

type Measure = (subject: string) => Promise<number>;
type PromiseCall = Call<Promise<number>>;

const WARM_UP_CALLS = 1000;
const JOBS = createJobs(128, 0);

/** Resolves after all pending promise callbacks have run, and before any timer fires. */
async function flushMicrotasks(): Promise<void> {
  await Promise.resolve();
  await new Promise((resolve) => process.nextTick(resolve));
}

/** Each call site is optimized separately, so many sites need a longer warm-up. */
const getWarmUpFactor = ({ sites }: Setup): number => (sites ? 6 : 1);

function checkAttempts(attempts: number, { readsSignal }: Setup): void {
  assertCount('attempts', counters.attempts, attempts);
  if (readsSignal) assertCount('signals', counters.signals, attempts);
  counters.attempts = counters.signals = 0;
}

async function withClient<T>(
  pendingClient: Promise<Client<T>>,
  use: (client: Client<T>) => Promise<number>,
): Promise<number> {
  const client = await pendingClient;
  counters.attempts = counters.signals = 0;
  try {
    return await use(client);
  } finally {
    await client.close?.();
  }
}

/** Measures nanoseconds per call for sequential successful calls. */
export function measureSuccesses(setup: Setup = {}): Measure {
  return (subject) =>
    withClient(createPromiseClient(subject, setup), ({ calls }) =>
      measureSteadyCost(async (repeats) => {
        let results = 0;
        const elapsedNs = await measureCpuNs(async () => {
          for (let i = 0, site = 0; i < repeats; i++) {
            results += await calls[site]!(JOBS[i & 127]!);
            if (++site === calls.length) site = 0;
          }
        });
        assertCount('results', results, repeats);
        checkAttempts(repeats, setup);
        return elapsedNs;
      }, getWarmUpFactor(setup)),
    );
}

/** Measures nanoseconds per subscription to a synchronous source. With `isReused`, the source is piped only once. */
export function measureSubscriptions(setup: Setup = {}, isReused = false): Measure {
  return (subject) =>
    withClient(createStreamClient(subject, setup), async ({ calls }) => {
      const reused = calls[0]!(JOBS[0]!);
      let results = 0;
      const observer = { next: (value: number) => void (results += value) };
      // A decorated method may resolve its policy a few microtasks after its first call.
      for (const call of calls) call(JOBS[0]!).subscribe();
      await flushMicrotasks();
      checkAttempts(calls.length, setup);
      return measureSteadyCost(async (repeats) => {
        results = 0;
        const elapsedNs = await measureCpuNs(() => {
          for (let i = 0, site = 0; i < repeats; i++) {
            (isReused ? reused : calls[site]!(JOBS[i & 127]!)).subscribe(observer);
            if (++site === calls.length) site = 0;
          }
        });
        assertCount('results', results, repeats);
        checkAttempts(repeats, setup);
        return elapsedNs;
      }, getWarmUpFactor(setup));
    });
}

/** Starts all `jobs` concurrently, and resolves with the number that succeeded. */
function runBatch(calls: PromiseCall[], jobs: Job[]): Promise<number> {
  return new Promise((resolve) => {
    let pendingCount = jobs.length;
    let results = 0;
    const ended = (): void => void (--pendingCount === 0 && resolve(results));
    const succeeded = (value: number): void => {
      results += value;
      ended();
    };
    jobs.forEach((job, index) => void calls[index % calls.length]!(job).then(succeeded, ended));
  });
}

/** Returns nanoseconds per call in batches of `size`. `timedRun` returns the CPU time of one batch. */
async function measureBatchCost(size: number, timedRun: TimedRun): Promise<number> {
  const repeatBatches =
    (count: number): TimedRun =>
    async (repeats) => {
      let elapsedNs = 0;
      for (let i = 0; i < repeats; i++) elapsedNs += await timedRun(count);
      return elapsedNs;
    };
  if (size === WARM_UP_CALLS) return (await measureSteadyCost(repeatBatches(size), 2)) / size;
  await warmUp(repeatBatches(WARM_UP_CALLS), 2);
  const repeats = size === 1 ? 30 : 1;
  const samples: number[] = [];
  while (samples.length < (size <= 10_000 ? 3 : 1)) samples.push(await repeatBatches(size)(repeats));
  return median(samples)! / (size * repeats);
}

/** Measures nanoseconds per call for `size` concurrent calls that each fail `failures` times. */
export function measureConcurrentCalls(size: number, failures: number, setup: Setup = {}): Measure {
  const attempts = Math.min(failures, RETRIES) + 1;
  const succeeds = failures <= RETRIES || setup.options?.fallback;
  return (subject) =>
    withClient(createPromiseClient(subject, { delay: 2, ...setup }), async ({ calls, getObservedRetryCount }) => {
      let retries = 0;
      const cost = await measureBatchCost(size, async (count) => {
        const jobs = createJobs(count, failures);
        let results = 0;
        const elapsedNs = await measureCpuNs(async () => (results = await runBatch(calls, jobs)));
        assertCount('results', results, succeeds ? count : 0);
        checkAttempts(count * attempts, setup);
        retries += count * (attempts - 1);
        return elapsedNs;
      });
      if (setup.telemetry) assertCount('observed retries', await getObservedRetryCount!(), retries);
      return cost;
    });
}

/** Measures nanoseconds per call for `size` calls that fail once and are all cancelled during backoff. */
export function measureBulkCancellation(size: number, by: 'abort' | 'shutdown'): Measure {
  return (subject) =>
    measureBatchCost(size, (count) => {
      const controller = new AbortController();
      const setup = by === 'abort' ? { callerSignal: controller.signal } : { needsApplication: true };
      return withClient(createPromiseClient(subject, setup), async ({ calls, shutdown }) => {
        const jobs = createJobs(count, 1);
        const elapsedNs = await measureCpuNs(async () => {
          const results = runBatch(calls, jobs);
          await flushMicrotasks();
          if (by === 'abort') controller.abort();
          else shutdown!();
          assertCount('results', await results, 0);
        });
        checkAttempts(count, {});
        return elapsedNs;
      });
    });
}

/** Measures the heap bytes retained by each of `size` calls in backoff, excluding its error. */
export function measureWaitingHeap(size: number): Measure {
  return (subject) =>
    withClient(createPromiseClient(subject, {}), async ({ calls }) => {
      const jobs = createJobs(size, 1);
      const waiting = new Array<Promise<number> | undefined>(size).fill(undefined);
      const before = getLiveHeapBytes();
      jobs.forEach((job, index) => void (waiting[index] = calls[0]!(job)));
      await flushMicrotasks();
      const bytes = getLiveHeapBytes() - before;
      let ended = 0;
      for (const call of waiting) void call!.finally(() => ended++);
      await flushMicrotasks();
      assertCount('calls that ended', ended, 0);
      checkAttempts(jobs.length, {});
      return bytes / size;
    });
}

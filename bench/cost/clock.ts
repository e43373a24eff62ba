const WARM_UP_NS = 100e6;
/** Long enough that a sample includes a representative amount of garbage collection. */
const SAMPLE_NS = 30e6;
const SAMPLE_COUNT = 10;

/** Returns the CPU time of `work`, which includes the garbage collector's threads and excludes idle time. */
export async function measureCpuNs(work: () => unknown): Promise<number> {
  const before = process.cpuUsage();
  await work();
  const { user, system } = process.cpuUsage(before);
  return (user + system) * 1000;
}

/** Runs some work `repeats` times, and returns the total CPU time in nanoseconds. */
export type TimedRun = (repeats: number) => Promise<number>;

/** Warms up the JIT compiler, and returns the repeat count for one sample. `length` multiplies the warm-up time. */
export async function warmUp(timedRun: TimedRun, length = 1): Promise<number> {
  let repeats = 1;
  for (let elapsedNs = 0; elapsedNs < WARM_UP_NS * length;) {
    const last = await timedRun(repeats);
    elapsedNs += last;
    repeats = Math.ceil(repeats * Math.min(SAMPLE_NS / last, 4));
  }
  return repeats;
}

/** Returns nanoseconds per repeat in the fastest sample, because a shared machine is intermittently much slower. */
export async function measureSteadyCost(timedRun: TimedRun, warmUpLength?: number): Promise<number> {
  const repeats = await warmUp(timedRun, warmUpLength);
  let best = Infinity;
  for (let sample = 0; sample < SAMPLE_COUNT; sample++) best = Math.min(best, await timedRun(repeats));
  return best / repeats;
}

/** Pre-faults the young generation. In a virtual machine, the first write to a page can cost thousands of calls. */
export function touchYoungGeneration(): void {
  const latest: unknown[] = [];
  for (let kilobytes = 0; kilobytes < 100_000; kilobytes++) latest[0] = new Array(128).fill(kilobytes);
}

export function getLiveHeapBytes(): number {
  gc!();
  return process.memoryUsage().heapUsed;
}

import { fork } from 'node:child_process';
import { once } from 'node:events';
import { Agent, get } from 'node:http';
import { Logger } from '@nestjs/common';
import { quantile } from 'd3-array';
import { type RetryOptions, RetryPolicy } from 'nestjs-safe-retry';

const SECONDS_PER_RUN = 12;
const WARM_UP_CALLS = 2000;
const WORKER_COUNT = 20;
const FAN_OUT_SIZE = 100;

const SUBJECTS: Record<string, RetryOptions> = {
  'no hedging': {},
  '`hedging: true`': { hedging: true },
  '`hedging: { delay: 30 }`': { hedging: { delay: 30 } },
  '`attemptTimeout: 30`, retried at once': { attemptTimeout: 30, initialDelay: 0 },
};

Logger.overrideLogger(false);
const server = fork(new URL('server.js', import.meta.url));
const [url] = (await once(server, 'message')) as [string];
const agent = new Agent({ keepAlive: true });

function sendRequest(signal: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    get(url, { agent, signal }, (response) => response.on('end', resolve).on('error', reject).resume()).on(
      'error',
      reject,
    );
  });
}

/** Each of `workerCount` workers repeats a batch of `batchSize` calls. Returns the table cells of the batch latencies. */
async function measureBatches(
  options: RetryOptions,
  workerCount: number,
  batchSize: number,
  tail: number,
): Promise<string[]> {
  const policy = new RetryPolicy({ idempotent: true, ...options });
  const latencies: number[] = [];
  let [callCount, requestCount, failureCount] = [0, 0, 0];
  const call = (): Promise<unknown> => {
    callCount++;
    return policy.execute(({ signal }) => (requestCount++, sendRequest(signal))).catch(() => failureCount++);
  };
  const runWorkers = (isDone: () => boolean): Promise<unknown> =>
    Promise.all(
      Array.from({ length: workerCount }, async () => {
        while (!isDone()) {
          const startTime = performance.now();
          await Promise.all(Array.from({ length: batchSize }, call));
          latencies.push(performance.now() - startTime);
        }
      }),
    );
  await runWorkers(() => callCount >= WARM_UP_CALLS);
  callCount = requestCount = failureCount = latencies.length = 0;
  const endTime = performance.now() + SECONDS_PER_RUN * 1000;
  await runWorkers(() => performance.now() >= endTime);
  const formatQuantile = (probability: number): string => `${quantile(latencies, probability)!.toFixed(0)} ms`;
  const extraLoad = `${((requestCount / callCount - 1) * 100).toFixed(1)}%`;
  return [String(latencies.length), formatQuantile(0.5), formatQuantile(tail), extraLoad, String(failureCount)];
}

for (const [title, workerCount, batchSize, tail] of [
  ['Single calls', WORKER_COUNT, 1, 0.999],
  [`Fan-outs of ${FAN_OUT_SIZE}`, 1, FAN_OUT_SIZE, 0.95],
] as const) {
  console.log(
    `\n| ${title} | Samples | p50 | p${tail * 100} | Extra requests | Failed calls |\n${'| --- '.repeat(6)}|`,
  );
  for (const [name, options] of Object.entries(SUBJECTS)) {
    console.log(`| ${[name, ...(await measureBatches(options, workerCount, batchSize, tail))].join(' | ')} |`);
  }
}
agent.destroy();
server.disconnect();

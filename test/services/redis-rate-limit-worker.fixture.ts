/* One instance of an application. For each message, it calls the provider under a shared rate limit for a while. */
import { Agent, get } from 'node:http';
import { text } from 'node:stream/consumers';
import { RetryPolicy } from '../../lib/core/policy/retry-policy.js';
import { standaloneRuntime } from '../../lib/core/runtime/runtime.js';
import { RedisRateLimitStore } from '../../lib/redis/rate-limit/redis-rate-limit-store.js';
import { RedisConnection } from '../../lib/redis/redis-connection.js';
import { getStats } from '../support/internals.js';

const CALLER_COUNT = 10;
const agent = new Agent({ keepAlive: true });

const requestCost = (url: string) =>
  new Promise<string>((resolve, reject) =>
    get(url, { agent }, (response) => resolve(text(response))).on('error', reject),
  );

async function runCalls({ connection, key, rateLimit, url, durationMs }: any) {
  // Does what `RedisRateLimitModule` does, because ts-node's loader cannot resolve Nest's imports.
  const redis = new RedisConnection(connection, () => {});
  const store = new RedisRateLimitStore(redis, key);
  standaloneRuntime.rateLimitStore = store;
  await store.open();
  const policy = new RetryPolicy({ name: 'api', rateLimit, maxAttempts: 1 });
  // Opens the sockets and compiles the HTTP client, which would delay the first measured requests.
  await Promise.all(Array.from({ length: CALLER_COUNT }, () => requestCost(`${url}/warm-up`)));
  const endTime = performance.now() + durationMs;
  const result = { errors: [] as string[], maxCallMs: 0, wasDegraded: false, isDegraded: false };
  const runCaller = async () => {
    for (let startTime; (startTime = performance.now()) < endTime;) {
      await policy
        .execute(async (attempt) => {
          const cost = await requestCost(url);
          if (cost) attempt.reportCost(Number(cost));
        })
        .catch((error) => result.errors.push(String(error)));
      result.maxCallMs = Math.max(result.maxCallMs, performance.now() - startTime);
      result.isDegraded = getStats(policy).rateLimit!.degraded;
      result.wasDegraded ||= result.isDegraded;
    }
  };
  await Promise.all(Array.from({ length: CALLER_COUNT }, runCaller));
  await redis.close();
  process.send!(result);
}

process.on('message', (options) => void runCalls(options));
process.on('disconnect', () => process.exit());
process.send!('ready');

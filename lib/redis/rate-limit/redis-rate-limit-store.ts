import { hash } from 'node:crypto';
import type {
  RateLimitStore,
  Reservation,
  ReservationRequest,
} from '../../core/limiters/rate-limit/rate-limit-store.js';
import type { RedisConnection, RedisScript } from '../redis-connection.js';

/** Part of every key, so that a release with another format uses other keys. */
const FORMAT_VERSION = 'v1';

/**
 * The arithmetic of `Gcra`, on Redis's clock. KEYS[1] is a hash with the theoretical arrival time of each rate, `usage`,
 * and the `time` of the last write. ARGV[1] is a `ReservationRequest`. Numbers are returned as text, because Redis
 * truncates Lua numbers to integers.
 */
export const RESERVE_SCRIPT = `
local request = cjson.decode(ARGV[1])
local rates = request.rates
local clock = redis.call('TIME')
local now = clock[1] * 1000 + clock[2] / 1000
local function read(field) return tonumber(redis.call('HGET', KEYS[1], field)) end
local function format(number) return string.format('%.17g', number) end

-- If the clock has stepped back, as it can in a failover, the schedule moves back with it.
local elapsed = now - (read('time') or now)
local usage = (read('usage') or 0) * math.exp(-math.max(0, elapsed) / request.usageWindowMs)
local arrivalTimes = {}
for index, rate in ipairs(rates) do arrivalTimes[index] = (read(rate.id) or 0) + math.min(0, elapsed) end

local function getStartTime()
  local startTime = now
  for index, rate in ipairs(rates) do startTime = math.max(startTime, arrivalTimes[index] - rate.burstMs) end
  return startTime
end

local function charge(costs, time)
  local maxLoad = 0
  for index, rate in ipairs(rates) do
    local load, arrivalTime = costs[index] * rate.unitMs, arrivalTimes[index]
    if load > 0 then arrivalTimes[index] = (time - arrivalTime > rate.toleranceMs and time or arrivalTime) + load
    else arrivalTimes[index] = math.max(arrivalTime + load, math.min(arrivalTime, time - rate.toleranceMs / 2)) end
    maxLoad = math.max(maxLoad, load)
  end
  return maxLoad
end

charge(request.adjustments, now)
local startTimes = {}
for index, costs in ipairs(request.permits) do
  local startTime = getStartTime()
  if startTime - now > request.horizonMs then break end
  usage = usage + charge(costs, startTime)
  startTimes[index] = format(startTime)
end

local fields = { 'time', format(now), 'usage', format(usage) }
for index, rate in ipairs(rates) do
  table.insert(fields, rate.id)
  table.insert(fields, format(arrivalTimes[index]))
end
redis.call('HSET', KEYS[1], unpack(fields))
local ttl = math.max(now, unpack(arrivalTimes)) - now + 5 * request.usageWindowMs
redis.call('PEXPIRE', KEYS[1], string.format('%.0f', math.min(ttl, 2 ^ 50)))
return { format(now), format(usage), format(getStartTime()), unpack(startTimes) }`;

type ReserveReply = [redisTime: number, usageMs: number, nextStartTime: number, ...startTimes: number[]];

/** Keeps each partition's shared limits in one key, so that one script updates them on any deployment. */
export class RedisRateLimitStore implements RateLimitStore {
  private readonly runReserve: RedisScript;
  private opening: Promise<void> | undefined;
  /** The estimate of `performance.now()` minus Redis's time. */
  private clockOffsetMs = Infinity;

  constructor(
    private readonly connection: RedisConnection,
    private readonly keyPrefix: string,
  ) {
    this.runReserve = connection.defineScript('reservePermits', 1, RESERVE_SCRIPT);
  }

  /** Connects once. The first call of a policy may come before the module is initialized. */
  open(): Promise<void> {
    return (this.opening ??= this.connection.open());
  }

  async reservePermits(
    policyName: string,
    partitionKey: string | undefined,
    request: ReservationRequest,
  ): Promise<Reservation | undefined> {
    await this.open();
    const key = this.getKey(policyName, partitionKey);
    const sentAt = performance.now();
    const reply = await this.connection.run(() => this.runReserve(key, JSON.stringify(request)) as Promise<string[]>);
    if (!reply) return undefined;
    const [redisTime, usageMs, nextStartTime, ...startTimes] = reply.map(Number) as ReserveReply;
    const receivedAt = performance.now();
    // The script ran between `sentAt` and `receivedAt`. Moving the offset only as far as that requires keeps a reply that
    // is read late from postponing its permits into those of another instance.
    this.clockOffsetMs = Math.max(sentAt - redisTime, Math.min(this.clockOffsetMs, receivedAt - redisTime));
    const getDelay = (time: number): number => time + this.clockOffsetMs - receivedAt;
    return { delaysMs: startTimes.map(getDelay), nextDelayMs: getDelay(nextStartTime), usageMs };
  }

  /** A partition key can be a credential or personal data, so only its hash is stored. */
  private getKey(policyName: string, partitionKey: string | undefined): string {
    const partitionHash = partitionKey === undefined ? '' : hash('sha256', partitionKey, 'base64url');
    return `${this.connection.keyPrefix}${this.keyPrefix}:${FORMAT_VERSION}:${policyName}:${partitionHash}`;
  }
}

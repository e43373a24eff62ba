import { randomUUID } from 'node:crypto';
import { RetryConfigError } from '../../core/errors.js';
import type { RedisConnection, RedisScript } from '../redis-connection.js';
import { MODULE_NAME } from './redis-retry-control.options.js';
import { HISTORY_RETENTION_MS } from './stored-entry.js';

const MAX_ENTRIES = 5000;

/**
 * Reads the hash KEYS[1]. KEYS[2] is this instance's checkpoint: a counter that is incremented, atomically with the
 * read, whenever the hash differs from the digest ARGV[2]. A counter below ARGV[1], its last known value, proves that
 * Redis has lost a state that this instance has read, whether by a restart, a failover or a flush.
 * `pcall` keeps the hash readable when Redis is out of memory.
 */
const READ_SCRIPT = `
local checkpoint = tonumber(redis.call('GET', KEYS[2])) or 0
if checkpoint < tonumber(ARGV[1]) then return 'data-lost' end
if redis.call('HLEN', KEYS[1]) > ${MAX_ENTRIES} then return 'too-large' end
local fields = redis.call('HGETALL', KEYS[1])
local digest = #fields > 0 and redis.sha1hex(table.concat(fields, ' ')) or ''
if digest ~= ARGV[2] then
  local reply = redis.pcall('SET', KEYS[2], checkpoint + 1, 'PX', ${HISTORY_RETENTION_MS})
  if reply.ok then checkpoint = checkpoint + 1 else digest = ARGV[2] end
end
return { redis.call('TIME'), checkpoint, digest, fields }`;

/** An empty string stands for an absent entry. */
const COMPARE_AND_SET_SCRIPT = `
if (redis.call('HGET', KEYS[1], ARGV[1]) or '') ~= ARGV[2] then return end
if ARGV[3] == '' then redis.call('HDEL', KEYS[1], ARGV[1]) else redis.call('HSET', KEYS[1], ARGV[1], ARGV[3]) end`;

type ReadReply =
  'data-lost' | 'too-large' | [time: [string, string], checkpoint: number, digest: string, fields: string[]];

export interface Snapshot {
  /** Milliseconds on Redis's clock, the only clock that instances share. */
  readonly now: number;
  /** Whether Redis has lost writes since the previous snapshot. If not, a missing entry was deleted on purpose. */
  readonly hasLostData: boolean;
  readonly entries: ReadonlyMap<string, string>;
}

/** Sets entry `id` to `replacement` if it still equals `expected`. `undefined` stands for an absent entry. */
export interface CompareAndSet {
  readonly id: string;
  readonly expected?: string;
  readonly replacement?: string;
}

/** The hash of directives in Redis. */
export class DirectiveStore {
  private readonly key: string;
  private readonly checkpointKey: string;
  private readonly runRead: RedisScript;
  private readonly runCompareAndSet: RedisScript;
  private checkpoint = 0;
  private digest = '';
  private hasLostData = false;

  constructor(connection: RedisConnection, key: string) {
    this.key = connection.keyPrefix + key;
    // Cluster hashes only the first {tag} of a key, so both keys are in one slot, whether or not `key` has a tag.
    this.checkpointKey = `${this.key}:checkpoint:{${this.key}}:${randomUUID()}`;
    this.runRead = connection.defineScript('readDirectives', 2, READ_SCRIPT);
    this.runCompareAndSet = connection.defineScript('compareAndSetDirective', 1, COMPARE_AND_SET_SCRIPT);
  }

  async read(): Promise<Snapshot> {
    const reply = (await this.runRead(this.key, this.checkpointKey, this.checkpoint, this.digest)) as ReadReply;
    if (reply === 'too-large') {
      throw new RetryConfigError(`${MODULE_NAME}: the hash exceeds the limit of ${MAX_ENTRIES} entries. Delete some.`);
    }
    if (reply === 'data-lost') {
      // A field, so that the loss is still reported if the next read fails.
      this.hasLostData = true;
      this.checkpoint = 0;
      this.digest = 'unknown';
      return this.read();
    }
    const [[seconds, microseconds], checkpoint, digest, fields] = reply;
    const { hasLostData } = this;
    this.hasLostData = false;
    this.checkpoint = checkpoint;
    this.digest = digest;
    const entries = new Map<string, string>();
    for (let index = 0; index < fields.length; index += 2) entries.set(fields[index]!, fields[index + 1]!);
    return { now: Number(seconds) * 1000 + Math.floor(Number(microseconds) / 1000), hasLostData, entries };
  }

  async compareAndSet({ id, expected = '', replacement = '' }: CompareAndSet): Promise<void> {
    await this.runCompareAndSet(this.key, id, expected, replacement);
  }
}

import { Cluster, type ClusterOptions, Redis, type RedisOptions } from 'ioredis';
import { getProperty, isObject } from '../util/properties.js';
import type { RedisClusterOptions, RedisConnectionOptions } from './redis-options.js';

/** How long startup and shutdown wait for Redis. */
const LIFECYCLE_TIMEOUT_MS = 1000;
const COMMAND_TIMEOUT_MS = 1000;

const getReconnectDelay = (): number => 100 + Math.random() * 300;

/** These override the user's options, which are often shared with BullMQ and make ioredis wait indefinitely. */
const NODE_OPTIONS = {
  autoResendUnfulfilledCommands: false,
  maxRetriesPerRequest: 0,
  connectTimeout: 3000,
  commandTimeout: COMMAND_TIMEOUT_MS,
  disconnectTimeout: 100,
  keyPrefix: '',
} satisfies RedisOptions;

const CLIENT_OPTIONS = {
  ...NODE_OPTIONS,
  lazyConnect: true,
  enableOfflineQueue: false,
  retryStrategy: getReconnectDelay,
  // Without it, ioredis stays on the former primary after a planned Sentinel failover.
  failoverDetector: true,
  sentinelCommandTimeout: COMMAND_TIMEOUT_MS,
  sentinelRetryStrategy: getReconnectDelay,
  sentinelReconnectStrategy: getReconnectDelay,
} satisfies RedisOptions;

const CLUSTER_OPTIONS = {
  lazyConnect: true,
  // Without it, ioredis rejects the commands that arrive while it opens its first connection to a node.
  enableOfflineQueue: true,
  clusterRetryStrategy: getReconnectDelay,
  // 0 disables resending, which would run a script twice.
  retryDelayOnFailover: 0,
  retryDelayOnClusterDown: 0,
  scaleReads: 'master',
} satisfies ClusterOptions;

const isCluster = (options: RedisConnectionOptions): options is RedisClusterOptions =>
  getProperty(options, 'nodes') !== undefined;

/** Returns the user's `keyPrefix` separately, so that hash tags can include it. */
function createClient(options: RedisConnectionOptions): [client: Redis | Cluster, keyPrefix: string | undefined] {
  if (typeof options === 'string') {
    const url = new URL(options);
    const keyPrefix = url.searchParams.get('keyPrefix') ?? undefined;
    url.searchParams.delete('keyPrefix');
    return [new Redis(keyPrefix ? url.href : options, CLIENT_OPTIONS), keyPrefix];
  }
  if (!isCluster(options)) return [new Redis({ ...options, ...CLIENT_OPTIONS }), options.keyPrefix];
  const { nodes, keyPrefix, redisOptions, ...clusterOptions } = options;
  return [
    new Cluster(nodes, { ...clusterOptions, ...CLUSTER_OPTIONS, redisOptions: { ...redisOptions, ...NODE_OPTIONS } }),
    keyPrefix ?? redisOptions?.keyPrefix,
  ];
}

/** Runs a Lua script with its keys, followed by its arguments. */
export type RedisScript = (...keysAndArguments: (string | number)[]) => Promise<unknown>;

/** A connection to a single Redis, Sentinel or Cluster. It reconnects indefinitely, and never queues during an outage. */
export class RedisConnection {
  /** The `keyPrefix` of the connection options. Callers prepend it to their keys. */
  readonly keyPrefix: string;
  private readonly client: Redis | Cluster;
  private isFailing = false;
  private isClosed = false;

  /** `onFailure` is called once for each outage. */
  constructor(
    options: RedisConnectionOptions,
    private readonly onFailure: (error: unknown) => void,
  ) {
    [this.client, this.keyPrefix = ''] = createClient(options);
    this.client.on('error', (error) => this.reportFailure(error));
  }

  get isReady(): boolean {
    return this.client.status === 'ready';
  }

  /** Calls `onReady` after each connection. Waits for the first call to finish, up to `LIFECYCLE_TIMEOUT_MS`. */
  open(onReady?: () => Promise<void>): Promise<void> {
    if (this.isClosed) return Promise.resolve();
    this.client.on('ready', () => void onReady?.());
    return waitWithTimeout(this.client.connect().then(onReady));
  }

  /** Waits for `pendingWork`, up to `LIFECYCLE_TIMEOUT_MS`, and then disconnects. */
  async close(pendingWork: Promise<unknown> = Promise.resolve()): Promise<void> {
    await waitWithTimeout(pendingWork);
    this.isClosed = true;
    this.client.disconnect();
  }

  /** ioredis sends `lua` once for each socket, and its hash afterwards. */
  defineScript(name: string, numberOfKeys: number, lua: string): RedisScript {
    this.client.defineCommand(name, { numberOfKeys, lua });
    return (Reflect.get(this.client, name) as RedisScript).bind(this.client);
  }

  /** Runs the commands of `operation`. Resolves to `undefined` if Redis is unavailable or `operation` fails. */
  async run<T>(operation: () => Promise<T>): Promise<T | undefined> {
    const { client } = this;
    if (!this.isReady) return undefined;
    try {
      // If the configured database does not exist, ioredis emits an error and continues in database 0.
      if (this.isFailing && client instanceof Redis && client.options.db) await client.select(client.options.db);
      const result = await operation();
      this.isFailing = false;
      return result;
    } catch (error) {
      this.reportFailure(error);
      this.recover(error as Error);
      return undefined;
    }
  }

  private recover({ name, message }: Error): void {
    const { client } = this;
    if (this.isClosed || !this.isReady) return;
    // The slot may have moved to a promoted replica. Reconnecting would interrupt the healthy nodes as well.
    if (client instanceof Cluster) client.refreshSlotsCache();
    // The socket may be dead, or the server demoted. Redis 6 prefixes the error code of a script with other text.
    else if (name === 'ReplyError' ? /\bREADONLY\b/.test(message) : message.startsWith('Command timed out')) {
      client.disconnect(true);
    }
  }

  private reportFailure(error: unknown): void {
    if (this.isFailing || this.isClosed) return;
    this.isFailing = true;
    // ioredis 5 attaches the failed command, whose arguments contain the password if it is AUTH.
    for (const source of [error, getProperty(error, 'lastNodeError')]) {
      if (isObject(source)) Reflect.deleteProperty(source, 'command');
    }
    // Logs omit the message, but its first word, such as NOAUTH, is the only error code that Redis sends.
    if (getProperty(error, 'name') === 'ReplyError') {
      Object.assign(error!, { code: /^[A-Z]+/.exec((error as Error).message)?.[0] });
    }
    this.onFailure(error);
  }
}

/** Never rejects. Uses `AbortSignal.timeout`, which fake timers do not replace. */
function waitWithTimeout(promise: Promise<unknown>): Promise<void> {
  return new Promise((resolve) => {
    const finish = (): void => resolve();
    AbortSignal.timeout(LIFECYCLE_TIMEOUT_MS).addEventListener('abort', finish);
    promise.then(finish, finish);
  });
}

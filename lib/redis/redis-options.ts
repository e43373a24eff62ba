import type { ClusterOptions, RedisOptions } from 'ioredis';
import { RetryConfigError } from '../core/errors.js';
import { isRecord, parseFields } from '../core/options/parse-fields.js';
import { nameSchema } from '../core/options/schemas.js';

/** The options of ioredis's `Cluster`, with the nodes to discover the cluster from. */
export interface RedisClusterOptions extends ClusterOptions {
  /** One or more nodes of the cluster. Credentials and TLS go in `redisOptions`. No default. */
  nodes: { host: string; port: number }[];
}

/** A `redis://` or `rediss://` URL, ioredis options with a `host`, `path` or `sentinels`, or a cluster's `nodes`. */
export type RedisConnectionOptions = string | RedisOptions | RedisClusterOptions;

/** The validated options of either Redis module. */
export interface RedisConfig {
  readonly connection: RedisConnectionOptions;
  readonly key: string;
}

const isNodeList = (input: unknown): boolean =>
  Array.isArray(input) && input.length > 0 && input.every((node) => isRecord(node) && node.host);

/**
 * Requires an address, because ioredis defaults to localhost, where an unset variable would isolate each instance.
 * The error omits `input`, which may contain a password.
 */
function parseConnection(input: unknown, errorPrefix: string): RedisConnectionOptions {
  if (typeof input === 'string') {
    const url = input.trim().replace(/^rediss?:/i, (scheme) => scheme.toLowerCase());
    if (/^rediss?:/.test(url) && URL.parse(url)?.hostname) return url;
  }
  if (isRecord(input)) {
    const hasAddress =
      input.nodes === undefined ? input.host || input.path || input.sentinels : isNodeList(input.nodes);
    if (hasAddress) return input;
  }
  throw new RetryConfigError(
    `${errorPrefix}: connection must be a redis:// or rediss:// URL, ioredis options with a host, path or sentinels, ` +
      'or { nodes: [{ host, port }] } for a cluster.',
  );
}

export function parseRedisConfig(options: unknown, moduleName: string, defaultKey: string): RedisConfig {
  if (!isRecord(options)) throw new RetryConfigError(`${moduleName}: expected options such as { connection: url }.`);
  const { key = defaultKey } = parseFields<RedisConfig>(
    { connection: parseConnection, key: nameSchema },
    options,
    moduleName,
  );
  return { connection: parseConnection(options.connection, moduleName), key };
}

/** `config` is undefined if the module class was imported without `forRoot` or `forRootAsync`. */
export function requireRedisConfig(config: RedisConfig | undefined, moduleName: string): RedisConfig {
  if (config) return config;
  throw new RetryConfigError(`Import ${moduleName}.forRoot({ connection }), not the class alone.`);
}

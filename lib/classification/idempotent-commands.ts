const SQL_READ = /^[\s(]*(select|show|explain|describe|set|use|begin|start|savepoint|rollback)\b/i;

const MONGOOSE_READS = new Set(['find', 'findOne', 'countDocuments', 'estimatedDocumentCount', 'distinct']);

/** Reads, and writes that leave the same state when they run twice, as PUT and DELETE do in HTTP. */
const REDIS_IDEMPOTENT = new RegExp(
  [
    ...[
      '(JSON\\.|[HM]|HM)?(GET|SET)',
      'P?SETEX',
      'HGETALL',
      'H?(DEL|EXISTS|KEYS|P?TTL|STRLEN)',
      'UNLINK',
      'P?EXPIRE(AT)?',
    ],
    ...['[HSZ]?SCAN', '[HLX]LEN', '[LXZ](REV)?RANGE(BYSCORE|BYLEX)?', '[SZ]CARD', 'S(MEMBERS|M?ISMEMBER|ADD|REM)'],
    ...['Z(COUNT|M?SCORE|(REV)?RANK|REM)', 'HVALS', 'LINDEX', 'XREAD', 'TYPE', 'PING', 'INFO', 'TIME', 'WATCH'],
  ]
    .map((pattern) => `^${pattern}$`)
    .join('|'),
  'i',
);

/** Whether `statement` starts with a keyword that writes no rows. Any other statement counts as a write. */
export function isSqlRead(statement: string): boolean {
  return SQL_READ.test(statement);
}

export function isMongooseRead(operation: string): boolean {
  return MONGOOSE_READS.has(operation);
}

export function isIdempotentRedisCommand(command: string): boolean {
  return REDIS_IDEMPOTENT.test(command);
}

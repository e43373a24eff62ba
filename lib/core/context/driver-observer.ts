import { classifyFailure } from '../../classification/classify-failure.js';
import { isIdempotentRedisCommand, isMongooseRead, isSqlRead } from '../../classification/idempotent-commands.js';
import { asString } from '../../util/properties.js';
import { type AttemptScope, getCurrentAttemptScope } from './attempt-scope.js';
import type { ChannelListeners } from './observer-subscription.js';

/** The object that a driver passes to every event of one traced operation. */
type TraceContext = Readonly<Record<string, unknown>>;

/** Only the `start` event runs in the context of the attempt. */
const scopes = new WeakMap<TraceContext, AttemptScope>();

/** The pool request whose callback is running. mysql2 runs it in the context of the caller that freed a connection. */
let activePoolRequest: TraceContext | undefined;

function recordStart(context: TraceContext): void {
  const scope = activePoolRequest ? scopes.get(activePoolRequest) : getCurrentAttemptScope();
  if (scope) scopes.set(context, scope);
}

function createListeners(
  channel: string,
  driver: string,
  isSafe: (context: TraceContext) => boolean,
): ChannelListeners {
  const recordError = (context: TraceContext): void => {
    const scope = scopes.get(context);
    if (!scope?.isOpen || isSafe(context) || classifyFailure(context.error).kind !== 'ambiguous') return;
    scope.recordEffect(`${driver} write with an unknown outcome`);
  };
  return { [`tracing:${channel}:start`]: recordStart, [`tracing:${channel}:error`]: recordError };
}

const isSafeStatement = ({ query }: TraceContext): boolean => isSqlRead(asString(query));

/**
 * Reports a write that failed with an unknown outcome to its attempt, so that the application cannot hide it by throwing
 * another error. pg has no channels. ioredis is left out because, while it has a subscriber, it suppresses the unhandled
 * rejection of every command in the process.
 */
export const DRIVER_LISTENERS: ChannelListeners = {
  ...createListeners('mysql2:query', 'mysql2', isSafeStatement),
  ...createListeners('mysql2:execute', 'mysql2', isSafeStatement),
  'tracing:mysql2:pool:connect:start': recordStart,
  'tracing:mysql2:pool:connect:asyncStart': (context: TraceContext) => void (activePoolRequest = context),
  'tracing:mysql2:pool:connect:asyncEnd': () => void (activePoolRequest = undefined),

  ...createListeners('postgres:query', 'postgres.js', isSafeStatement),

  ...createListeners('node-redis:command', 'node-redis', ({ command }) => isIdempotentRedisCommand(asString(command))),
  // The commands of a pipeline are traced one by one, and those of a transaction are not.
  ...createListeners('node-redis:batch', 'node-redis', ({ batchMode }) => batchMode === 'PIPELINE'),

  ...createListeners('mongoose:query', 'Mongoose', ({ operation }) => isMongooseRead(asString(operation))),
  ...createListeners('mongoose:model:save', 'Mongoose', () => false),
  ...createListeners('mongoose:model:insertMany', 'Mongoose', () => false),
  ...createListeners('mongoose:model:bulkWrite', 'Mongoose', () => false),
};

import { once } from 'node:events';
import { createServer, type Server, type Socket } from 'node:net';
import { createInterface } from 'node:readline';
import { setTimeout } from 'node:timers';
import type { FailureKind } from 'nestjs-safe-retry';
import type { Random } from './random.js';

export type Outcome = 'ok' | FailureKind;

const FAULTS: Outcome[] = ['transient', 'server', 'throttled', 'ambiguous', 'permanent', 'quota', 'unknown'];
/** Longer than the short timeouts of the policies. */
export const RESPONSE_DELAY_MS = 600;
/** Each shard fails the first `OUTAGE_REQUESTS` of every `CYCLE_REQUESTS` requests. */
const CYCLE_REQUESTS = 8000;
const OUTAGE_REQUESTS = 300;

/** Batches the lines of one event loop iteration into one write, so that the transport costs less than the library. */
export function writeLine(socket: Socket, line: string): void {
  if (!socket.writable) return;
  if (!socket.writableCorked) {
    socket.cork();
    setImmediate(() => socket.uncork());
  }
  socket.write(`${line}\n`);
}

export function readLines(socket: Socket, onLine: (fields: string[]) => void, onError: (error: Error) => void): void {
  createInterface({ input: socket })
    .on('line', (line) => onLine(line.split(' ')))
    .on('error', onError);
}

/**
 * Responds to each line `<id> <shard>` with `<id> <outcome>`, immediately or after a delay, or resets the
 * connection.
 */
export async function startServer(random: Random): Promise<Server> {
  const requests = new Map<string, number>();

  function chooseOutcome(shard: string): Outcome {
    const count = requests.get(shard) ?? random.nextInteger(CYCLE_REQUESTS);
    requests.set(shard, count + 1);
    if (count % CYCLE_REQUESTS < OUTAGE_REQUESTS) return 'transient';
    return random.nextBoolean(0.1) ? random.pick(FAULTS) : 'ok';
  }

  function handleRequest(socket: Socket, [id, shard]: string[]): void {
    if (socket.destroyed) return;
    if (random.nextBoolean(0.00005)) return void socket.resetAndDestroy();
    const line = `${id} ${chooseOutcome(shard!)}`;
    if (random.nextBoolean(0.01)) setTimeout(writeLine, RESPONSE_DELAY_MS, socket, line);
    else writeLine(socket, line);
  }

  const server = createServer({ noDelay: true }, (socket) =>
    readLines(
      socket,
      (fields) => handleRequest(socket, fields),
      () => socket.destroy(),
    ),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return server;
}

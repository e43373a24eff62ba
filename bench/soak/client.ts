import { connect, type Socket } from 'node:net';
import { markFailure } from 'nestjs-safe-retry';
import { type Outcome, readLines, writeLine } from './server.js';

const CONNECTIONS = 8;
const RETRY_AFTER_MS = 20;

interface Connection {
  readonly socket: Socket;
  readonly pending: Map<number, (error?: unknown) => void>;
}

/**
 * The client of the soak server. Requests are multiplexed on a connection, and a reset fails them all with one
 * error.
 */
export class Client {
  requestCount = 0;
  resetCount = 0;
  private readonly connections = new Map<number, Connection>();

  constructor(private readonly port: number) {}

  get pending(): number {
    return [...this.connections.values()].reduce((sum, { pending }) => sum + pending.size, 0);
  }

  request(shard: string, signal?: AbortSignal): Promise<void> {
    const id = ++this.requestCount;
    const { socket, pending } = this.connections.get(id % CONNECTIONS) ?? this.openConnection(id % CONNECTIONS);
    return new Promise((resolve, reject) => {
      const abort = (): void => reject(signal?.reason);
      signal?.addEventListener('abort', abort);
      pending.set(id, (error) => {
        pending.delete(id);
        signal?.removeEventListener('abort', abort);
        if (error) reject(error);
        else resolve();
      });
      writeLine(socket, `${id} ${shard}`);
    });
  }

  close(): void {
    for (const { socket } of this.connections.values()) socket.end();
  }

  private openConnection(index: number): Connection {
    const connection: Connection = {
      socket: connect({ host: '127.0.0.1', port: this.port, noDelay: true }),
      pending: new Map(),
    };
    let cause: unknown = markFailure(new Error('The connection closed'), 'ambiguous');
    readLines(
      connection.socket,
      ([id, outcome]) => connection.pending.get(Number(id))?.(createOutcomeError(outcome as Outcome)),
      (error) => (cause = error),
    );
    connection.socket.on('close', () => {
      this.connections.delete(index);
      if (connection.pending.size > 0) this.resetCount++;
      for (const settle of connection.pending.values()) settle(cause);
    });
    this.connections.set(index, connection);
    return connection;
  }
}

function createOutcomeError(outcome: Outcome): Error | undefined {
  if (outcome === 'ok') return undefined;
  return markFailure(new Error(outcome), outcome, { retryAfter: outcome === 'throttled' ? RETRY_AFTER_MS : undefined });
}

import { setTimeout as sleep } from 'node:timers/promises';
import type { Client, Connection, PoolClient } from 'pg';
import { noop } from '../core/callbacks.js';
import { getProperty } from '../util/properties.js';

/** The server ignores a request that arrives before the statement has started, so it is repeated. */
const MAX_CANCEL_REQUESTS = 4;
const CANCEL_INTERVAL_MS = 500;

/** The members that pg's own `Client.cancel` uses. That method reads a deprecated property, and reports no errors. */
interface CancelConnection extends Connection {
  connect(portOrPath: number | string, host?: string): void;
  requestSsl(): void;
  cancel(processId: unknown, secretKey: unknown): void;
}

/** Always false with pg-native, which has no `connection`. */
export function isStatementRunning(client: PoolClient): boolean {
  return client.connection !== undefined && getProperty(client, 'readyForQuery') === false;
}

/**
 * Cancels the running statement of `client`, and closes its socket. Resolves when the statement has ended, or after
 * 2 seconds. An idle cursor never reports an end, so without `awaitsEnd` it resolves once the request is delivered.
 */
export async function cancelStatement(
  client: PoolClient,
  createClient: () => Client,
  awaitsEnd: boolean,
): Promise<void> {
  const { connection } = client;
  const controller = new AbortController();
  const closeSocket = (): void => {
    connection.stream.destroy();
    controller.abort();
  };
  // Runs before pg's own listener, which would send the next queued statement.
  connection.prependOnceListener('readyForQuery', closeSocket).once('end', closeSocket);

  for (let count = 0; count < MAX_CANCEL_REQUESTS && !controller.signal.aborted; count++) {
    let request: Connection | undefined;
    try {
      request = sendCancelRequest(client, createClient());
      if (!awaitsEnd) request.once('end', closeSocket);
      await sleep(CANCEL_INTERVAL_MS, undefined, { signal: controller.signal });
    } catch {
      // The statement has ended, or the pool's `stream` factory threw. Closing the socket is all that is left.
      break;
    } finally {
      request?.stream.destroy();
    }
  }
  closeSocket();
}

/** Unlike `pg_cancel_backend`, the protocol's CancelRequest needs no login and does not count in `max_connections`. */
function sendCancelRequest(target: PoolClient, sender: Client): Connection {
  const { host, port, ssl } = sender;
  const connection = sender.connection as CancelConnection;
  connection.on('error', noop).once(ssl ? 'sslconnect' : 'connect', () => {
    connection.cancel(getProperty(target, 'processID'), getProperty(target, 'secretKey'));
  });
  if (ssl && getProperty(sender, 'sslNegotiation') !== 'direct')
    connection.once('connect', () => connection.requestSsl());
  if (host.startsWith('/')) connection.connect(`${host}/.s.PGSQL.${port}`);
  else connection.connect(port, host);
  return connection;
}

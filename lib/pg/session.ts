import type { Client, Pool, PoolClient, QueryResult, QueryResultRow } from 'pg';
import { classifyFailure } from '../classification/classify-failure.js';
import { SQLSTATE } from '../classification/classifiers/postgres.js';
import { annotateFailure } from '../classification/mark-failure.js';
import { noop } from '../core/callbacks.js';
import { getProperty } from '../util/properties.js';
import { cancelStatement, isStatementRunning } from './cancel-statement.js';

export const IN_FAILED_TRANSACTION = '25P02';
const READ_ONLY_TRANSACTION = '25006';

/** One pooled client, from checkout to release: its connection errors, and how it goes back to the pool. */
export class Session {
  /** Once set, losing the connection no longer proves a rollback. */
  mayHaveCommitted = false;
  /** Set while the caller looks up the outcome of a lost COMMIT itself: the pool slot is then kept until `release`. */
  keepsSlot = false;
  /** Why the connection was discarded. No statement is sent after that. */
  discarded?: { readonly reason: unknown };
  /** The statement failure that aborted the transaction, which the work may have caught. */
  lastFailure?: unknown;
  /** A cursor that was left open would block ROLLBACK indefinitely. */
  private usedCursor = false;
  private isReleased = false;
  private cancellation?: Promise<void>;

  constructor(
    private readonly pool: Pool,
    readonly client: PoolClient,
  ) {
    client.on('error', this.handleConnectionError);
  }

  /** Takes the arguments of `client.query`, in any of its forms. */
  send(...args: unknown[]): unknown {
    if (this.discarded) return rejectQuery(args, this.discarded.reason);
    this.usedCursor ||= isCursor(args[0]);
    const result = (this.client.query as (...args: unknown[]) => unknown)(...args);
    if (typeof getProperty(result, 'catch') === 'function') {
      (result as Promise<unknown>).catch(this.handleStatementError);
    }
    return result;
  }

  query<Row extends QueryResultRow>(text: string, values?: unknown[]): Promise<QueryResult<Row>> {
    return this.send(text, values) as Promise<QueryResult<Row>>;
  }

  /** Creates an unconnected client with the pool's settings, which does not wait in the pool's queue. */
  readonly createClient = (): Client => {
    const ClientClass = this.client.constructor as typeof Client;
    return new ClientClass(this.pool.options).on('error', noop);
  };

  /** Ends the transaction without committing it. Never rejects: closing the connection also rolls back. */
  async rollBack(): Promise<void> {
    if (this.discarded) return;
    // After a failover, only a new connection reaches the new primary.
    if (getProperty(this.lastFailure, 'code') === READ_ONLY_TRANSACTION || this.usedCursor) {
      return this.discard(this.lastFailure, this.usedCursor);
    }
    await this.query('ROLLBACK').catch((error) => this.discard(error, false));
  }

  /**
   * Closes the connection. The server does not notice that until a running statement ends, so with `cancels` the
   * statement is cancelled first, and the pool slot stays occupied meanwhile.
   */
  discard(reason: unknown, cancels: boolean): void {
    if (this.discarded || this.isReleased) return;
    this.discarded = { reason };
    if (cancels && isStatementRunning(this.client)) {
      this.cancellation = cancelStatement(this.client, this.createClient, !this.usedCursor).then(() =>
        this.releaseSlot(),
      );
    } else if (this.keepsSlot) this.client.connection?.stream.destroy();
    else this.releaseSlot();
  }

  async release(): Promise<void> {
    if (this.cancellation) await this.cancellation;
    this.releaseSlot();
  }

  private releaseSlot(): void {
    if (this.isReleased) return;
    this.isReleased = true;
    this.client.off('error', this.handleConnectionError);
    this.client.release(this.discarded !== undefined);
  }

  private readonly handleStatementError = (error: Error): void => {
    if (this.discarded) return;
    const { kind, code = '' } = classifyFailure(error);
    // Any error that ends the session can arrive after the commit record was written.
    const endsCommit = this.keepsSlot && getProperty(error, 'severity') === 'FATAL';
    if (kind === 'ambiguous' || endsCommit) {
      // After `query_timeout` the statement is still running. A COMMIT is left to finish, because cancelling it would
      // skip its wait for a synchronous standby.
      this.discard(this.markConnectionError(error), !this.keepsSlot && !SQLSTATE.test(code));
    } else if (SQLSTATE.test(code) && code !== IN_FAILED_TRANSACTION) this.lastFailure = error;
  };

  private readonly handleConnectionError = (error: Error): void => {
    this.discard(this.markConnectionError(error), false);
  };

  /** Only this connection's own errors are marked. A timeout of anything else in the work stays `ambiguous`. */
  private markConnectionError(error: Error): Error {
    return annotateFailure(error, this.mayHaveCommitted ? 'ambiguous' : 'transient');
  }
}

/** A query with a callback, or a cursor, has no promise to reject, so `reason` is thrown. */
export function rejectQuery(args: unknown[], reason: unknown): Promise<never> {
  if (typeof args.at(-1) === 'function' || isCursor(args[0])) throw reason;
  return Promise.reject(reason);
}

function isCursor(query: unknown): boolean {
  return typeof getProperty(query, 'submit') === 'function';
}

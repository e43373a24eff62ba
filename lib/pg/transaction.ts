import type { PoolClient } from 'pg';
import { annotateFailure } from '../classification/mark-failure.js';
import { asString, getProperty } from '../util/properties.js';
import { isStatementRunning } from './cancel-statement.js';
import {
  type CommitStatus,
  readTransactionIdentity,
  resolveCommitStatus,
  type TransactionIdentity,
} from './commit-status.js';
import { claimKey, type KeyClaim, storeResult } from './idempotency/idempotency-record.js';
import { IN_FAILED_TRANSACTION, rejectQuery, type Session } from './session.js';
import type { ParsedTransactionOptions } from './transaction-options.js';

export type Work<T> = (client: PoolClient) => T | PromiseLike<T>;

/** SQL that may contain COMMIT, or its synonym END. A false match only makes a lost connection `ambiguous`. */
const MAY_COMMIT = /(^|[;/\n])[ \t]*commit\b|(^|;|\*\/)\s*end\s*(;|$|work|transaction|and)/i;
/** The tags of commands that have an effect only if they make the server assign a transaction ID. */
const READ_COMMAND_TAG = /^(SELECT|SHOW|SET|RESET|EXPLAIN|DECLARE|FETCH|MOVE|CLOSE|SAVEPOINT|RELEASE|ROLLBACK)\b/;

/** One transaction, from BEGIN to the release of its session. */
export class Transaction {
  private isWorkRunning = false;
  private isCommitSent = false;
  private workMayHaveCommitted = false;
  private workHasCommitted = false;
  /** NOTIFY and writes to foreign tables take effect without a transaction ID having been assigned before COMMIT. */
  private mayHaveWritten = false;
  /** How often the server has reported since BEGIN that no transaction is open. Only the final COMMIT should do that. */
  private transactionEndCount = 0;
  /** COMMIT was sent, but the transaction wrote nothing or was rolled back. */
  private isCommitWithoutEffect = false;
  private statusLookup?: AbortController;

  constructor(
    private readonly session: Session,
    private readonly options: ParsedTransactionOptions,
  ) {}

  /** Whether a write was committed, or may have been. */
  get mayHaveEffect(): boolean {
    // On a live connection, the command tags show whether a match of `MAY_COMMIT` was a real COMMIT.
    const mayHaveCommittedEarly = this.workMayHaveCommitted && this.session.discarded !== undefined;
    return mayHaveCommittedEarly || this.workHasCommitted || (this.isCommitSent && !this.isCommitWithoutEffect);
  }

  async run(work: Work<unknown>): Promise<unknown> {
    const { session } = this;
    const { isolation, idempotency } = this.options;
    // pg-native has no `connection`.
    const { connection } = session.client;
    try {
      const beginSql = isolation ? `BEGIN ISOLATION LEVEL ${isolation}` : 'BEGIN';
      await session.query(beginSql);
      const claim = idempotency && (await claimKey(session, idempotency, beginSql));
      if (claim && 'storedResult' in claim) {
        await session.rollBack();
        return claim.storedResult;
      }
      connection?.on('readyForQuery', this.handleReadyForQuery).on('commandComplete', this.handleCommandComplete);
      return await this.finish(await this.runWork(work), claim);
    } catch (error) {
      await session.rollBack();
      if (this.workHasCommitted) throw this.createEndedByWorkError({ cause: error });
      throw getProperty(error, 'code') === IN_FAILED_TRANSACTION ? (session.lastFailure ?? error) : error;
    } finally {
      connection?.off('readyForQuery', this.handleReadyForQuery).off('commandComplete', this.handleCommandComplete);
      await session.release();
    }
  }

  /** Discards the session, and returns the error to report. The signal's `reason` is shared, so it is never marked. */
  abort(reason: unknown): unknown {
    this.session.discard(reason, true);
    this.statusLookup?.abort();
    if (!this.session.mayHaveCommitted) return reason;
    return annotateFailure(
      new Error('The transaction was aborted after COMMIT was sent', { cause: reason }),
      'ambiguous',
    );
  }

  private async runWork(work: Work<unknown>): Promise<unknown> {
    this.assertOpen();
    this.isWorkRunning = true;
    try {
      return await work(this.createClientProxy());
    } finally {
      this.isWorkRunning = false;
    }
  }

  /** Stores `result` if there is a `claim`, commits, and returns the value for the caller. */
  private async finish(result: unknown, claim: KeyClaim | undefined): Promise<unknown> {
    const { session } = this;
    let identity: TransactionIdentity | undefined;
    this.assertOpen();
    try {
      if (claim) {
        const record = await storeResult(session, claim, result);
        if (!record) throw this.createEndedByWorkError();
        result = record.storedResult;
      }
      const assignsId = this.mayHaveWritten || !session.client.connection || isStatementRunning(session.client);
      if (this.options.commitStatusTimeout > 0) identity = await readTransactionIdentity(session, assignsId);
    } catch (error) {
      // A statement that the work did not await has run by now.
      if (this.transactionEndCount > 0) throw this.createEndedByWorkError();
      throw getProperty(error, 'code') === IN_FAILED_TRANSACTION ? this.getRollbackError() : error;
    }
    await this.commit(identity);
    return result;
  }

  private async commit(identity: TransactionIdentity | undefined): Promise<void> {
    const { session } = this;
    this.assertOpen();
    this.isCommitSent = session.mayHaveCommitted = session.keepsSlot = true;
    this.isCommitWithoutEffect = identity?.xid === null;
    let command: string;
    try {
      ({ command } = await session.query('COMMIT'));
    } catch (error) {
      // On a live connection, the server has rejected COMMIT and rolled back, as it does for a deferred constraint.
      const status = session.discarded ? await this.getCommitStatus(identity) : 'aborted';
      if (status === 'committed') return;
      this.isCommitWithoutEffect ||= status === 'aborted';
      if (!session.discarded) throw error;
      // The reason of an aborted signal is shared, and `abort` has reported its own error.
      if (this.options.signal?.aborted) throw error;
      throw annotateFailure(error, status === 'aborted' && !this.workMayHaveCommitted ? 'transient' : 'ambiguous');
    }
    if (this.transactionEndCount > 1) throw this.createEndedByWorkError();
    // PostgreSQL responds to COMMIT of a failed transaction with the tag ROLLBACK, and no error.
    if (command === 'COMMIT') return;
    this.isCommitWithoutEffect = true;
    throw this.getRollbackError();
  }

  private async getCommitStatus(identity: TransactionIdentity | undefined): Promise<CommitStatus> {
    if (!identity || this.options.signal?.aborted) return 'unknown';
    // Nothing was written. The reads are repeated, because a serializable transaction can still fail at COMMIT.
    if (identity.xid === null) return 'aborted';
    const lookup = (this.statusLookup = new AbortController());
    const timer = setTimeout(() => lookup.abort(), this.options.commitStatusTimeout);
    try {
      return await resolveCommitStatus(identity, this.session.createClient, lookup.signal);
    } finally {
      clearTimeout(timer);
    }
  }

  private assertOpen(): void {
    if (this.session.discarded) throw this.session.discarded.reason;
    if (this.transactionEndCount > 0 || this.workHasCommitted) throw this.createEndedByWorkError();
  }

  private getRollbackError(): unknown {
    return (
      this.session.lastFailure ??
      annotateFailure(new Error('The transaction was rolled back because a statement failed'), 'permanent')
    );
  }

  private createEndedByWorkError(options?: ErrorOptions): TypeError {
    const error = new TypeError('The work given to inTransaction must not send COMMIT or ROLLBACK itself', options);
    return annotateFailure(error, this.session.mayHaveCommitted ? 'ambiguous' : 'permanent');
  }

  /**
   * The client that is passed to `work`. It rejects queries once `work` has settled. Otherwise a branch of a failed
   * `Promise.all` could write outside the transaction, or inside the next transaction on this connection.
   */
  private createClientProxy(): PoolClient {
    const query = (...args: unknown[]): unknown => {
      if (!this.isWorkRunning || this.transactionEndCount > 0) {
        return rejectQuery(args, new TypeError('This client was used after its transaction had ended'));
      }
      const sql = asString(getProperty(args[0], 'text') ?? args[0]);
      if (MAY_COMMIT.test(sql)) this.workMayHaveCommitted = this.session.mayHaveCommitted = true;
      this.mayHaveWritten ||= /\bpg_notify\b/i.test(sql);
      return this.session.send(...args);
    };
    const release = (): never => {
      throw new TypeError('inTransaction releases its client itself');
    };
    return new Proxy(this.session.client, {
      get: (client, key): unknown => (key === 'query' ? query : key === 'release' ? release : Reflect.get(client, key)),
    });
  }

  private readonly handleReadyForQuery = ({ status }: { status: string }): void => {
    if (status === 'I') this.transactionEndCount++;
  };

  private readonly handleCommandComplete = ({ text: tag }: { text: string }): void => {
    this.mayHaveWritten ||= !READ_COMMAND_TAG.test(tag);
    if (tag === 'COMMIT' && !this.isCommitSent) this.workHasCommitted = this.session.mayHaveCommitted = true;
  };
}

import { createKindLookup, createFallbackResult, type Classifier } from '../classifier.js';
import { asString, getProperty } from '../../util/properties.js';

/** Used when the driver's error inside the ORM's error is missing or `unknown`. */
const getKindByName = createKindLookup({
  transient: [
    ...['SequelizeConnectionError', 'SequelizeConnectionRefusedError', 'SequelizeConnectionTimedOutError'],
    ...['SequelizeHostNotFoundError', 'SequelizeHostNotReachableError', 'SequelizeOptimisticLockError'],
    ...['DeadlockException', 'LockWaitTimeoutException', 'OptimisticLockError'], // MikroORM
    'VersionError', // Mongoose
  ],
  ambiguous: [
    ...['QueryFailedError', 'DrizzleQueryError', 'SequelizeDatabaseError', 'SequelizeTimeoutError'],
    // TypeORM releases a query runner when its connection is lost, which can follow a COMMIT.
    ...['QueryRunnerAlreadyReleasedError', 'QueryRunnerProviderAlreadyReleasedError'],
  ],
  permanent: [
    ...['TypeORMError', 'OptimisticLockVersionMismatchError', 'UpdateValuesMissingError', 'InsertValuesMissingError'],
    ...['PessimisticLockTransactionRequiredError', 'TransactionNotStartedError', 'TransactionAlreadyStartedError'],
    ...['DrizzleError', 'TransactionRollbackError', /^Sequelize/],
    ...['MetadataError', 'CursorError', 'TransactionStateError'], // MikroORM
    ...['StrictModeError', 'StrictPopulateError', 'MissingSchemaError', 'DivergentArrayError'], // Mongoose
    ...['ObjectExpectedError', 'ObjectParameterError', 'ParallelSaveError'],
  ],
});

/** Knex gives its own errors no name. */
const getKindByMessage = createKindLookup({
  permanent: [
    'Unable to acquire a connection',
    /^(Undefined binding\(s\) detected|Transaction query already complete)/,
  ],
});

const getKindBySqliteCode = createKindLookup({
  transient: [/^SQLITE_(BUSY|LOCKED)/],
  quota: ['SQLITE_FULL'],
  permanent: [/^SQLITE_/],
});

/** TypeORM, Sequelize, Drizzle, MikroORM, Mongoose and Knex, and SQLite. */
export const classifyOrmError: Classifier = ({ error, name, code, message }) => {
  // Its cause is the pool's own `TimeoutError`, which alone would be `ambiguous`.
  if (name === 'SequelizeConnectionAcquireTimeoutError') return 'transient';
  const kind = getKindByName(name) ?? getKindByMessage(message);
  // A failed ROLLBACK replaces the original error, which may be a lost COMMIT.
  if (kind === 'ambiguous' && /^rollback\b/i.test(asString(getProperty(error, 'query')))) return 'ambiguous';
  return getKindBySqliteCode(code) ?? createFallbackResult(kind);
};

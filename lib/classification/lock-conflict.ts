import type { Failure } from './failure.js';

/** The serialization failures, deadlocks and lock timeouts of PostgreSQL, MySQL and Prisma. */
const LOCK_CONFLICT_CODES = new Set<unknown>([
  '40001',
  '40P01',
  '55P03',
  'ER_LOCK_DEADLOCK',
  'ER_LOCK_WAIT_TIMEOUT',
  'P2034',
]);

export function isLockConflict(failure: Failure): boolean {
  return LOCK_CONFLICT_CODES.has(failure.code);
}

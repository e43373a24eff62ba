import { AsyncLocalStorage } from 'node:async_hooks';
import { getGlobalState } from '../../util/global-state.js';

const storage = getGlobalState('open-transaction-storage', () => new AsyncLocalStorage<{ isOpen: boolean }>());

/** Marks the calls inside `callback` as holding a transaction, until its promise settles. */
export function runInOpenTransaction<T>(callback: () => Promise<T>): Promise<T> {
  const transaction = { isOpen: true };
  return storage.run(transaction, callback).finally(() => (transaction.isOpen = false));
}

export function isInOpenTransaction(): boolean {
  return storage.getStore()?.isOpen ?? false;
}

import { randomUUID } from 'node:crypto';
import { ConflictException, Injectable } from '@nestjs/common';
import { Attempt, CurrentAttempt, Retryable } from 'nestjs-safe-retry';
import { inTransaction } from 'nestjs-safe-retry/pg';
import type { PoolClient } from 'pg';
import { Database } from '../database/database.js';
import { DatabasePolicy } from '../database/database.policy.js';
import type { Order } from './order.js';

export interface SavedOrder {
  readonly id: string;
  /** False if an earlier request with the same key saved this order. */
  readonly isNew: boolean;
}

@Injectable()
export class OrdersRepository {
  constructor(private readonly database: Database) {}

  /**
   * The key commits with the order, so a repeat returns the first order's ID. That makes the method `idempotent`: it is
   * retried even if the database crashes during COMMIT. Without `key`, the call's own key protects those retries.
   */
  @Retryable({ policy: DatabasePolicy, idempotent: true })
  async save(order: Order, key: string | undefined, @CurrentAttempt() attempt?: Attempt): Promise<SavedOrder> {
    // `callId` is the same for all attempts of one call, so a retry can tell its own order from an earlier request's.
    const { signal, idempotencyKey: callId } = attempt!;
    const { id, savedBy } = await inTransaction(
      this.database.pool,
      async (client) => ({ id: await insertOrder(client, order), savedBy: callId }),
      // The shop has no accounts. With authentication, `scope` is the user's ID.
      { isolation: 'serializable', signal, idempotency: { scope: 'orders', key: key ?? callId, payload: order } },
    );
    return { id, isNew: savedBy === callId };
  }
}

async function insertOrder(client: PoolClient, { sku, quantity }: Order): Promise<string> {
  const reserved = await client.query('UPDATE shop_products SET stock = stock - $2 WHERE sku = $1 AND stock >= $2', [
    sku,
    quantity,
  ]);
  // A 4xx exception is permanent, so it is not retried.
  if (reserved.rowCount === 0) throw new ConflictException('Not in stock');
  const id = randomUUID();
  await client.query('INSERT INTO shop_orders VALUES ($1, $2, $3)', [id, sku, quantity]);
  return id;
}

import { Injectable } from '@nestjs/common';
import { Retryable } from 'nestjs-safe-retry';
import { Database } from '../database/database.js';
import { DatabasePolicy } from '../database/database.policy.js';

export interface Product {
  readonly sku: string;
  readonly cents: number;
  readonly stock: number;
}

@Injectable()
export class ProductsRepository {
  constructor(private readonly database: Database) {}

  @Retryable({ policy: DatabasePolicy, idempotent: true })
  async list(): Promise<Product[]> {
    return (await this.database.pool.query<Product>('SELECT sku, cents, stock FROM shop_products ORDER BY sku')).rows;
  }

  @Retryable({ policy: DatabasePolicy, idempotent: true })
  async setPrice(sku: string, cents: number): Promise<void> {
    await this.database.pool.query('UPDATE shop_products SET cents = $2 WHERE sku = $1', [sku, cents]);
  }
}

import { Injectable, Logger, type OnApplicationShutdown, type OnModuleInit } from '@nestjs/common';
import { ConfigService } from '@nestjs/config';
import { Periodic, Retryable, RetryPresets, RetrySignal } from 'nestjs-safe-retry';
import { createIdempotencyTable, deleteExpiredIdempotencyKeys } from 'nestjs-safe-retry/pg';
import pg from 'pg';

const SCHEMA = `
  CREATE TABLE IF NOT EXISTS shop_products (sku text PRIMARY KEY, cents int NOT NULL, stock int NOT NULL);
  CREATE TABLE IF NOT EXISTS shop_orders (
    id uuid PRIMARY KEY, sku text NOT NULL REFERENCES shop_products, quantity int NOT NULL
  );
  INSERT INTO shop_products VALUES ('kettle', 3900, 1000), ('teapot', 2400, 1000) ON CONFLICT DO NOTHING`;

@Injectable()
export class Database implements OnModuleInit, OnApplicationShutdown {
  readonly pool: pg.Pool;
  private readonly logger = new Logger(Database.name);

  constructor(config: ConfigService) {
    this.pool = new pg.Pool({
      connectionString: config.getOrThrow('DATABASE_URL'),
      max: Number(config.get('DATABASE_POOL_SIZE', 10)),
      connectionTimeoutMillis: 5000,
    });
    // Without a listener, a restart of the server would end this process.
    this.pool.on('error', () => this.logger.warn('Lost an idle connection'));
  }

  /** Start-up waits for a database that is not there yet. A wrong password stops it at once. */
  @Retryable({ ...RetryPresets.startup, name: 'start-up', idempotent: true })
  async onModuleInit(): Promise<void> {
    await this.pool.query(SCHEMA);
    await createIdempotencyTable(this.pool);
  }

  @Periodic('1h', { name: 'idempotency-key-cleanup' })
  async deleteExpiredKeys(@RetrySignal() signal?: AbortSignal): Promise<void> {
    await deleteExpiredIdempotencyKeys(this.pool, { signal });
  }

  onApplicationShutdown(): Promise<void> {
    return this.pool.end();
  }
}

import { randomUUID } from 'node:crypto';
import type { ServerResponse } from 'node:http';
import { getQueueToken } from '@nestjs/bullmq';
import type { INestApplication } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import type { Queue } from 'bullmq';
import { type RetryEvent, RetryService } from 'nestjs-safe-retry';
import { DatabaseServer } from '../embedded/database-server.js';
import { sendPrices, SupplierServer } from '../embedded/supplier-server.js';
import { DEFERRED_MAIL } from '../src/mail/queued-deferred-mail.js';
import type { PlacedOrder } from '../src/orders/order.js';
import { FaultyMailServer } from './faulty-mail-server.js';
import { ResponseDroppingProxy } from './response-dropping-proxy.js';
import { logEvent, timelineLogger } from './timeline.js';

export const MAX_CONCURRENT = 2;
export const sendEmptyPriceList = (response: ServerResponse): void => sendPrices(response, {});

/** The unmodified application, servers with fault injection, and an HTTP client. */
export class DemoEnvironment {
  readonly database = new DatabaseServer();
  readonly databaseProxy = new ResponseDroppingProxy();
  readonly mail = new FaultyMailServer();
  readonly supplier = new SupplierServer();
  readonly events: RetryEvent[] = [];
  readonly orderIds = new Set<string>();
  app!: INestApplication;

  async start(): Promise<void> {
    const servers = [this.database, this.mail.server, this.supplier];
    for (const server of servers) await server.start();
    Object.assign(process.env, ...servers.map(({ environment }) => environment), {
      DATABASE_URL: await this.databaseProxy.start(this.database.environment.DATABASE_URL!),
      GREYLIST_SECONDS: '0.4',
      SYNC_PERIOD: '500ms',
      MAX_CONCURRENT,
      // With REDIS_URL, the demo must not take the jobs of a shop that is running.
      QUEUE_PREFIX: `demo-${randomUUID()}`,
    });
    this.supplier.handleRequest = sendEmptyPriceList;
    // The application's modules read the environment as they load.
    const { AppModule } = await import('../src/app.module.js');
    this.app = await NestFactory.create(AppModule, { logger: timelineLogger });
    this.app.get(RetryService).events$.subscribe((event) => this.events.push(event));
  }

  async stop(): Promise<void> {
    if (process.env.REDIS_URL) await this.app.get<Queue>(getQueueToken(DEFERRED_MAIL)).obliterate();
    await this.app.close();
    await Promise.all([this.database.stop(), this.mail.server.stop()]);
    this.supplier.stop();
    this.databaseProxy.stop();
    await this.database.data.close();
  }

  countRetries(policy: string): number {
    return this.events.filter((event) => event.type === 'retry' && event.policy === policy).length;
  }

  async sendRequest(path: string, init?: RequestInit): Promise<Response> {
    return fetch(new URL(path, await this.app.getUrl()), init);
  }

  async placeOrder(emails: string[], { send = this.sendRequest.bind(this), headers = {} } = {}): Promise<PlacedOrder> {
    const response = await send('/orders', {
      method: 'POST',
      headers: { 'Content-Type': 'application/json', ...headers },
      body: JSON.stringify({ sku: 'kettle', emails }),
    });
    const placed = (await response.json()) as PlacedOrder;
    if (!response.ok) throw new Error(`POST /orders: ${response.status} ${JSON.stringify(placed)}`);
    this.orderIds.add(placed.id);
    const deliveries = Object.entries(placed.confirmation ?? {}).map((entry) => entry.join(' '));
    logEvent('customer', `POST /orders: ${response.status}, ${deliveries.join(', ') || 'placed before'}`);
    return placed;
  }

  async getKettleRow(): Promise<{ cents: number; stock: number }> {
    const { rows } = await this.database.data.query<{ cents: number; stock: number }>(
      "SELECT cents, stock FROM shop_products WHERE sku = 'kettle'",
    );
    return rows[0]!;
  }
}

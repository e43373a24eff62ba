import { Injectable } from '@nestjs/common';
import { runDetached } from 'nestjs-safe-retry';
import { MailerService } from '../mail/mailer.service.js';
import type { Order, PlacedOrder } from './order.js';
import { OrdersRepository } from './orders.repository.js';

@Injectable()
export class OrdersService {
  constructor(
    private readonly orders: OrdersRepository,
    private readonly mailer: MailerService,
  ) {}

  /** Not `@Retryable`: it has two side effects, and each has a retry of its own. */
  async place(order: Order, idempotencyKey: string | undefined): Promise<PlacedOrder> {
    const { sku, quantity, emails } = order;
    const { id, isNew } = await this.orders.save(order, idempotencyKey);
    if (!isNew) return { id };
    const mail = { to: emails, subject: `Order ${id}`, text: `Thank you for ordering ${quantity} x ${sku}.` };
    // The order is saved, so its confirmation must keep its retries even if the request times out.
    return { id, confirmation: await runDetached(() => this.mailer.deliver(mail)) };
  }
}

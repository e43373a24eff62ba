import { Body, Controller, Headers, Post } from '@nestjs/common';
import { Priority } from 'nestjs-safe-retry/server';
import { type Order, orderSchema, type PlacedOrder } from './order.js';
import { OrdersService } from './orders.service.js';

@Controller('orders')
export class OrdersController {
  constructor(private readonly orders: OrdersService) {}

  @Post()
  @Priority('critical')
  place(@Body({ schema: orderSchema }) order: Order, @Headers('idempotency-key') key?: string): Promise<PlacedOrder> {
    return this.orders.place(order, key);
  }
}

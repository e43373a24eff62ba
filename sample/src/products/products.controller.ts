import { Controller, Get, HttpCode, Param, Post } from '@nestjs/common';
import { Priority } from 'nestjs-safe-retry/server';
import { type Product, ProductsRepository } from './products.repository.js';
import { SupplierClient } from './supplier.client.js';

@Controller('products')
export class ProductsController {
  constructor(
    private readonly products: ProductsRepository,
    private readonly supplier: SupplierClient,
  ) {}

  /** Under load, this route is shed before `POST /orders`. */
  @Get()
  @Priority('background')
  list(): Promise<Product[]> {
    return this.products.list();
  }

  @Post(':sku/restock')
  @HttpCode(202)
  restock(@Param('sku') sku: string): Promise<void> {
    return this.supplier.requestRestock(sku);
  }
}

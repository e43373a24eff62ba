import { Module } from '@nestjs/common';
import { DatabaseModule } from '../database/database.module.js';
import { PriceSync } from './price-sync.js';
import { ProductsController } from './products.controller.js';
import { ProductsRepository } from './products.repository.js';
import { SupplierClient } from './supplier.client.js';

@Module({
  imports: [DatabaseModule],
  controllers: [ProductsController],
  providers: [ProductsRepository, PriceSync, SupplierClient],
})
export class ProductsModule {}

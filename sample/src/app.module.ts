import { Module, StandardSchemaValidationPipe } from '@nestjs/common';
import { ConfigModule, ConfigService } from '@nestjs/config';
import { APP_FILTER, APP_PIPE } from '@nestjs/core';
import { RetryExceptionFilter, RetryModule, RetryPresets } from 'nestjs-safe-retry';
import { LoadSheddingModule, RequestDeadlineModule } from 'nestjs-safe-retry/server';
import { HealthModule } from './health/health.module.js';
import { getGreylistDelay } from './mail/greylist-delay.js';
import { MetricsModule } from './metrics/metrics.module.js';
import { OrdersModule } from './orders/orders.module.js';
import { ProductsModule } from './products/products.module.js';

@Module({
  imports: [
    ConfigModule.forRoot({ isGlobal: true, ignoreEnvFile: true }),
    RetryModule.forRootAsync({
      inject: [ConfigService],
      // Text from the environment needs no parsing, and a variable that is not set leaves the default.
      useFactory: (config: ConfigService) => ({
        policies: {
          mail: { maxAttempts: config.get<string>('MAIL_ATTEMPTS') },
          greylist: { maxAttempts: 6, initialDelay: getGreylistDelay(config), maxDelay: '30m' },
          // The supplier allows 10 requests per second, and retries count against that too.
          supplier: { ...RetryPresets.background, attemptTimeout: '10s', rateLimit: { limit: 10, interval: '1s' } },
        },
      }),
    }),
    LoadSheddingModule.forRootAsync({
      inject: [ConfigService],
      useFactory: (config: ConfigService) => ({ maxConcurrent: config.get<string>('MAX_CONCURRENT', '200') }),
    }),
    RequestDeadlineModule.forRootAsync({
      inject: [ConfigService],
      useFactory: (config: ConfigService) => ({ timeout: config.get<string>('REQUEST_TIMEOUT', '15s') }),
    }),
    HealthModule,
    MetricsModule,
    OrdersModule,
    ProductsModule,
  ],
  providers: [
    { provide: APP_PIPE, useClass: StandardSchemaValidationPipe },
    { provide: APP_FILTER, useClass: RetryExceptionFilter },
  ],
})
export class AppModule {}

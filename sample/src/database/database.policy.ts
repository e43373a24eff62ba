import { Injectable } from '@nestjs/common';
import { ConfigService } from '@nestjs/config';
import { RetryPolicy } from 'nestjs-safe-retry';

/** A policy as a provider. Every method that uses it shares one retry budget. */
@Injectable()
export class DatabasePolicy extends RetryPolicy {
  constructor(config: ConfigService) {
    super({
      name: 'database',
      maxAttempts: config.get<string>('DATABASE_ATTEMPTS', '10'),
      initialDelay: 100,
      maxDelay: '2s',
      totalTimeout: '15s',
    });
  }
}

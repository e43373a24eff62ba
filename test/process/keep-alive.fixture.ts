// A script with nothing but a retry to keep it alive. It prints the result of each way to call, one after another.
import 'reflect-metadata';
import { Logger, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { defer, lastValueFrom } from 'rxjs';
import { backoffRetry, Retryable, RetryModule, RetryPolicy } from '../../lib/index.js';
import { createFlakyOperation } from '../support/failures.js';

const shortDelay = { initialDelay: 10 };
/** If a timeout or a limiter leaked a timer, the script would not end for an hour. */
const limited = {
  ...shortDelay,
  attemptTimeout: '1h',
  totalTimeout: '1h',
  circuitBreaker: { minCalls: 3, openFor: '1h' },
  concurrency: 1,
};

class Worker {
  @Retryable('db') async run(operation) {
    return operation();
  }
}

@Module({
  imports: [RetryModule.forRoot({ shutdownTimeout: '1h', policies: { db: shortDelay } })],
  providers: [Worker],
})
class AppModule {}

Logger.overrideLogger(false);
console.log('execute', await new RetryPolicy(shortDelay).execute(createFlakyOperation(2)));
console.log('operator', await lastValueFrom(defer(createFlakyOperation(2)).pipe(backoffRetry(shortDelay))));

const policy = new RetryPolicy(limited);
console.log('limited', await policy.execute(createFlakyOperation(2)));
await policy.execute(createFlakyOperation(1)).catch(() => {});
console.log('then', await policy.execute(createFlakyOperation(0)).catch((error) => error.reason));

const app = await NestFactory.createApplicationContext(AppModule, { logger: false });
console.log('decorator', await app.get(Worker).run(createFlakyOperation(2)));
await app.close();

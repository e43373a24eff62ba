// An application that uses the installed package. It prints its results as JSON.
import 'reflect-metadata';
import { createServer } from 'node:http';
import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { Controller, Get, Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Attempt, CurrentAttempt, Retryable, RetryModule, RetryPolicy } from 'nestjs-safe-retry';
import { retryFetch } from 'nestjs-safe-retry/http';
import { LoadSheddingModule, Priority } from 'nestjs-safe-retry/server';

@Injectable()
class ShortTimeoutPolicy extends RetryPolicy {
  constructor() {
    super({ maxAttempts: 1, attemptTimeout: 1 });
  }
}

@Injectable()
class Mailer {
  @Retryable('mail')
  async send(@CurrentAttempt() attempt?: Attempt): Promise<number> {
    if (attempt!.number < 5) throw new Error('boom');
    return attempt!.number;
  }

  @Retryable(ShortTimeoutPolicy)
  hang(): Promise<never> {
    return new Promise(() => {});
  }
}

@Controller()
class MailController {
  constructor(private readonly mailer: Mailer) {}

  @Get('send')
  @Priority('critical')
  send(): Promise<number> {
    return this.mailer.send();
  }

  @Get('hang')
  @Priority('critical')
  hang(): Promise<never> {
    return this.mailer.hang();
  }
}

@Module({
  imports: [
    RetryModule.forRoot({ policies: { mail: { maxAttempts: 5, initialDelay: 1 } } }),
    LoadSheddingModule.forRoot(),
  ],
  providers: [Mailer, ShortTimeoutPolicy],
  controllers: [MailController],
})
class AppModule {}

async function countFetchAttempts(): Promise<number> {
  let requests = 0;
  const server = createServer((_request, response) => response.writeHead(++requests < 3 ? 503 : 200).end());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  await retryFetch(new RetryPolicy({ initialDelay: 1 }))(`http://127.0.0.1:${(server.address() as AddressInfo).port}`);
  server.close().closeAllConnections();
  return requests;
}

async function main(): Promise<void> {
  const app = await NestFactory.create(AppModule, { logger: false, abortOnError: false });
  await app.listen(0, '127.0.0.1');
  const url = await app.getUrl();
  const attempts: unknown = await (await fetch(`${url}/send`)).json();
  const { status } = await fetch(`${url}/hang`);
  await app.close();
  const format = typeof require === 'function' ? 'commonjs' : 'module';
  console.log(JSON.stringify({ format, attempts, timeoutStatus: status, fetches: await countFetchAttempts() }));
}

void main();

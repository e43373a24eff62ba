/** The server under test. It runs in a child process, and sends its parent its URL and, on request, its `Usage`. */
import 'reflect-metadata';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { Controller, Get, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { RetryPolicy } from 'nestjs-safe-retry';
import { LoadSheddingModule, Priority, RequestDeadlineModule } from 'nestjs-safe-retry/server';

export interface Setup {
  platform: 'express' | 'fastify';
  handler: keyof typeof HANDLERS;
  /** `guard` and `interceptor` do nothing, and show Nest's own cost for each. */
  addition: 'nothing' | 'shedding' | 'deadlines' | 'guard' | 'interceptor';
}

/** Since the process started: CPU time in microseconds, and the event loop's idle time in milliseconds. */
export interface Usage {
  cpu: number;
  idle: number;
}

const SLOT_COUNT = 10;
const slotsFreeAt = new Array<number>(SLOT_COUNT).fill(0);

const waitBuffer = new Int32Array(new SharedArrayBuffer(4));

/** Blocks the event loop without using the CPU, so that the load generator cannot slow the handler down. */
function blockEventLoop(ms: number): void {
  Atomics.wait(waitBuffer, 0, 0, ms);
}

/** Models a FIFO connection pool, in which a query runs even if its client has disconnected. */
function holdSlot(ms: number): Promise<void> {
  const now = performance.now();
  const end = Math.max(now, slotsFreeAt.shift()!) + ms;
  slotsFreeAt.push(end);
  return sleep(end - now);
}

const database = connect({ port: Number(process.argv[3]), host: '127.0.0.1', noDelay: true });
const queries: (() => void)[] = [];
database.on('data', (replies) => queries.splice(0, replies.length).forEach((resolve) => resolve()));

/** A round trip of one byte on a real socket. The byte is the delay of the reply, in ms. */
function sendQuery(ms: number): Promise<void> {
  database.write(Uint8Array.of(ms));
  return new Promise((resolve) => queries.push(resolve));
}

const poolPolicy = new RetryPolicy({ concurrency: { limit: SLOT_COUNT } });

const HANDLERS = {
  empty: () => undefined,
  // The event loop is the limit.
  cpu: () => blockEventLoop(10),
  // A pool is the limit, which only `maxConcurrent` detects.
  slots: () => holdSlot(50),
  // The same pool behind a policy's `concurrency` limit, whose queue knows each request's deadline.
  deadlines: () => poolPolicy.execute(() => holdSlot(50)),
  // The event loop is the limit, but the work comes some time after the request is admitted.
  awaits: () => sendQuery(20).then(() => blockEventLoop(10)),
  'awaits-long': () => sendQuery(100).then(() => blockEventLoop(10)),
};
const setup = JSON.parse(process.argv[2]!) as Setup;

@Controller()
class WorkController {
  @Get('work')
  async work(): Promise<object> {
    await HANDLERS[setup.handler]();
    return { done: true };
  }

  @Get('critical')
  @Priority('critical')
  critical(): Promise<object> {
    return this.work();
  }
}

const options = setup.handler === 'slots' || setup.handler === 'empty' ? { maxConcurrent: 4 * SLOT_COUNT } : {};

@Module({
  imports: [
    ...(setup.addition === 'shedding' ? [LoadSheddingModule.forRoot(options)] : []),
    ...(setup.addition === 'deadlines' ? [RequestDeadlineModule.forRoot()] : []),
  ],
  controllers: [WorkController],
})
class ServerModule {}

const adapter = setup.platform === 'express' ? new ExpressAdapter() : new FastifyAdapter();
const app = await NestFactory.create(ServerModule, adapter, { logger: false });
if (setup.addition === 'guard') app.useGlobalGuards({ canActivate: () => true });
if (setup.addition === 'interceptor') app.useGlobalInterceptors({ intercept: (_, next) => next.handle() });
await app.listen(0, '127.0.0.1');
process.on('message', () => {
  const { user, system } = process.cpuUsage();
  process.send!({ cpu: user + system, idle: performance.nodeTiming.idleTime } satisfies Usage);
});
process.on('disconnect', () => process.exit());
process.send!(await app.getUrl());

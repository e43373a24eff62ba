/* A Nest service for the suite to kill. Its arguments are its own port and PostgreSQL's. */
import 'reflect-metadata';
import { randomUUID } from 'node:crypto';
import { Body, Controller, Headers, Module, Post } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import pg from 'pg';
import { Retryable, RetryModule } from '../../lib/index.js';
import { inTransaction } from '../../lib/pg/index.js';

const [port, databasePort] = process.argv.slice(2).map(Number);
const pool = new pg.Pool({ host: '127.0.0.1', port: databasePort, user: 'test', database: 'postgres', max: 8 });
pool.on('error', () => {});

@Controller('charges')
class ChargesController {
  @Post()
  @Retryable({ idempotent: true, maxAttempts: 1000, initialDelay: 2, maxDelay: 50, budget: false })
  createCharge(@Headers('idempotency-key') key: string, @Body() payload: any) {
    const insertCharge = async (client) => {
      const receipt = randomUUID();
      await client.query('INSERT INTO charges VALUES ($1, $2)', [payload.order, receipt]);
      return { receipt };
    };
    return inTransaction(pool, insertCharge, {
      isolation: payload.isolation,
      idempotency: { scope: 'shop', key, payload },
    });
  }
}

@Module({ imports: [RetryModule.forRoot()], controllers: [ChargesController] })
class ChargesModule {}

const app = await NestFactory.create(ChargesModule, { logger: false });
await app.listen(port!, '127.0.0.1');
process.on('disconnect', () => process.exit());
process.send!('listening');

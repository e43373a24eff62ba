import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import {
  Controller,
  Get,
  Header,
  HttpCode,
  Injectable,
  NotFoundException,
  Param,
  Query,
  SetMetadata,
  UseGuards,
  UseInterceptors,
} from '@nestjs/common';
import { Reflector } from '@nestjs/core';
import { MessagePattern } from '@nestjs/microservices';
import { Cron } from '@nestjs/schedule';
import { ApiOkResponse, ApiProperty, DocumentBuilder, SwaggerModule } from '@nestjs/swagger';
import { Test } from '@nestjs/testing';
import { AsyncLocalStorage } from 'node:async_hooks';
import { defer, map } from 'rxjs';
import { Attempt, backoffRetry, CurrentAttempt, Retryable, RetryModule, RetryPolicy } from '../../lib/index.js';
import { createFlakyOperation, neverSettle } from '../support/failures.js';
import { decorate } from './decorate.js';

const shortDelay = { initialDelay: 0 };

async function serve(metadata) {
  const module = await Test.createTestingModule({ imports: [RetryModule.forRoot()], ...metadata }).compile();
  const app = module.createNestApplication({ logger: false });
  await app.listen(0, '127.0.0.1');
  return app;
}

describe('on a controller', () => {
  class Filter {
    @ApiProperty() term!: string;
  }

  @Injectable()
  class RoleGuard {
    constructor(readonly reflector: Reflector) {}
    canActivate(context) {
      return context.switchToHttp().getRequest().headers.role === this.reflector.get('role', context.getHandler());
    }
  }

  const envelope = { intercept: (_context, next) => next.handle().pipe(map((data) => ({ data }))) };
  const stack = () => [
    Get(':id'),
    HttpCode(203),
    Header('x-route', 'found'),
    SetMetadata('role', 'admin'),
    UseGuards(RoleGuard),
    UseInterceptors(envelope),
    ApiOkResponse({ type: Filter }),
  ];

  function controller(decorators, failures) {
    const operation = createFlakyOperation(failures);
    @Controller('items')
    class Items {
      @SetMetadata('makes TypeScript emit the parameter types', true)
      async find(@Param('id') id: string, @Query() filter: Filter, @CurrentAttempt() attempt?: Attempt) {
        return [id, filter.term, await operation(), attempt?.number];
      }
    }
    decorate(Items, 'find', decorators);
    return Items;
  }

  const openApi = (app) => SwaggerModule.createDocument(app, new DocumentBuilder().build());

  it.each([0, 1, 2, 3, 4, 5, 6, 7])('keeps route, guard, interceptor and OpenAPI at position %i', async (position) => {
    const decorators = stack().toSpliced(position, 0, Retryable(shortDelay) as any);
    const [plain, retried] = [
      await serve({ controllers: [controller(stack(), 0)] }),
      await serve({ controllers: [controller(decorators, 1)] }),
    ];
    try {
      const url = `${await retried.getUrl()}/items/7?term=x`;
      const response = await fetch(url, { headers: { role: 'admin' } });
      expect([response.status, response.headers.get('x-route')]).toEqual([203, 'found']);
      expect(await response.json()).toEqual({ data: ['7', 'x', 'ok', 2] });
      expect((await fetch(url)).status).toBe(403);
      expect(openApi(retried)).toEqual(openApi(plain));
    } finally {
      await Promise.all([plain.close(), retried.close()]);
    }
  });

  it.each([0, 1, 2])('keeps the name, length, cron and message metadata at position %i', (position) => {
    const createMethod = (extra) => {
      class Handler {
        async handle(_a, _b) {}
      }
      decorate(Handler, 'handle', [Cron('* * * * *'), MessagePattern('sum')].toSpliced(position, 0, ...extra));
      const { handle } = Handler.prototype;
      const keys = Reflect.getMetadataKeys(handle);
      return [
        handle.name,
        handle.length,
        Object.fromEntries(keys.map((key) => [key, Reflect.getMetadata(key, handle)])),
      ];
    };
    expect(Object.keys(createMethod([])[2]).length).toBeGreaterThan(3);
    expect(createMethod([Retryable()])).toEqual(createMethod([]));
  });
});

describe('through HTTP', () => {
  const storage = new AsyncLocalStorage();
  const seen: unknown[] = [];
  const retrying = {
    intercept: (_context, next) =>
      storage.run('request', () =>
        defer(() => storage.run('request', () => next.handle())).pipe(backoffRetry(shortDelay)),
      ),
  };
  const full = new RetryPolicy({ concurrency: { limit: 1, queue: 0 } });

  @Controller()
  class Routes {
    @Get('missing') @Retryable(shortDelay) async missing() {
      throw new NotFoundException();
    }
    @Get('slow') @Retryable({ attemptTimeout: 1 }) async slow() {
      return neverSettle();
    }
    @Get('refused') @Retryable(full) async refused() {}
    @Get('intercepted') @UseInterceptors(retrying) async intercepted() {
      if (seen.push(storage.getStore()) < 3) throw new Error('boom');
    }
  }

  let app;
  beforeAll(async () => {
    void full.execute(neverSettle);
    app = await serve({ controllers: [Routes] });
  });
  afterAll(() => app.close());

  it.each([
    ['missing', 404],
    ['slow', 504],
    ['refused', 503],
  ])('/%s answers %i', async (path, status) => {
    expect((await fetch(`${await app.getUrl()}/${path}`)).status).toBe(status);
  });

  it('runs a handler again under the operator in an interceptor', async () => {
    expect((await fetch(`${await app.getUrl()}/intercepted`)).status).toBe(200);
    expect(seen).toEqual(['request', 'request', 'request']);
  });
});

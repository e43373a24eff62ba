import { Readable } from 'node:stream';
import { Controller, Get, Post, Query, Res, Scope, Sse, StreamableFile, UseGuards } from '@nestjs/common';
import { NEVER, startWith } from 'rxjs';
import { ClientInfo, LoadSheddingModule, NeverShed, Priority } from '../../../lib/server/index.js';
import { serve } from '../servers.js';
import { waitUntil } from '../../support/wait-until.js';

export const BACKGROUND = 'priority=background';
export const RETRY = 'attempt=2';

class ThrowingGuard {
  canActivate(): boolean {
    throw new Error('guard failed');
  }
}

@Controller()
class TestController {
  releaseCallbacks: (() => void)[] = [];
  callCount = 0;

  @Get('hold') hold() {
    return new Promise<void>((resolve) => this.releaseCallbacks.push(resolve));
  }
  @Get('plain') plain() {
    return ++this.callCount;
  }
  @Get('busy') busy() {
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2);
    return ++this.callCount;
  }
  @Post('plain') post() {
    return ++this.callCount;
  }
  @Get('checkout') @Priority('critical') checkout() {}
  @Get('report') @Priority(' Background ' as any) report() {}
  @Get('health') @NeverShed() health() {}
  @Get('client-info') getClientInfo(@ClientInfo() client: ClientInfo) {
    return client;
  }
  @Get('guarded') @UseGuards(ThrowingGuard) guarded() {}
  @Get('broken') broken() {
    throw new Error('broken');
  }
  @Get('download') download() {
    const file = new Readable({ read() {} });
    file.push('start');
    return new StreamableFile(file);
  }
  @Sse('events') events() {
    return NEVER.pipe(startWith({ data: 'start' }));
  }
  @Get('throttled') throttle(@Query('retryAfter') retryAfter: string, @Res() response) {
    response.status(429).header('Retry-After', retryAfter).send();
  }
  @Get('throttled-raw') throttleRaw(@Res() response) {
    (response.raw ?? response).writeHead(503, 'Busy', Object.freeze({ 'RETRY-AFTER': 8 })).end();
  }
}

class Listing {
  @Get() list() {}
}
@Controller('archive')
@Priority('background')
class Archive extends Listing {
  @Get('urgent') @Priority('critical') urgent() {}
}
@Controller({ path: 'orders', scope: Scope.REQUEST })
@NeverShed()
class Orders extends Listing {
  @Get('export') @Priority('background') export() {}
}

/** Starts a server with a route for each case. `holdRequests(n)` keeps n requests in flight. */
export async function startTestServer(Adapter, options?, metadata: any = {}, prepare?) {
  const imports = [LoadSheddingModule.forRoot(options)];
  const server = await serve(
    Adapter,
    { imports, controllers: [TestController, Archive, Orders], ...metadata },
    prepare,
  );
  const controller = server.app.get(TestController);
  const holdRequests = async (count, init?) => {
    const expectedCount = controller.releaseCallbacks.length + count;
    const responses = Array.from({ length: count }, () => server.get('/hold', undefined, init).catch(() => {}));
    await waitUntil(() => controller.releaseCallbacks.length === expectedCount);
    return { responses };
  };
  const getStatus = async (path, tags?, init?) => (await server.get(path, tags, init)).status;
  return { ...server, controller, holdRequests, getStatus };
}

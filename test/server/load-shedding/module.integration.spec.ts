import { describe, expect, it } from '@jest/globals';
import { Controller, Get } from '@nestjs/common';
import { ExternalContextCreator } from '@nestjs/core';
import { ClientProxyFactory, MessagePattern, Transport } from '@nestjs/microservices';
import { ExpressAdapter } from '@nestjs/platform-express';
import { firstValueFrom } from 'rxjs';
import { ClientInfo, LoadSheddingModule, Priority } from '../../../lib/server/index.js';
import { compileModule, startApplication } from '../../support/applications.js';
import { itSinceNest } from '../../support/nest-version.js';
import { serve } from '../servers.js';

@Controller()
class HybridController {
  @Get() get() {}
  @MessagePattern('client-info') getClientInfo(@ClientInfo() client: ClientInfo) {
    return client;
  }
  resolve() {
    return 'resolved';
  }
}

describe('LoadSheddingModule', () => {
  const shedAll = { imports: [LoadSheddingModule.forRoot({ decide: () => 'shed' })], controllers: [HybridController] };

  it.each([
    [{ maxConcurrent: 0 }, 'maxConcurrent is 0'],
    [{ maxConcurrent: 1.5 }, 'maxConcurrent is 1.5'],
    [{ retryAfter: 'soon' }, "retryAfter is 'soon'"],
    [{ maxConcurent: 2 }, "unknown option 'maxConcurent'"],
    [{ trust: async () => true }, 'not async'],
  ])('rejects %p', (options, message) => {
    expect(() => LoadSheddingModule.forRoot(options as any)).toThrow(message);
  });

  it('rejects an unknown priority', () => {
    expect(() => Priority('high' as any)).toThrow("Use one of 'critical', 'normal', 'background'");
  });

  it('requires forRoot when the class is imported alone', async () => {
    await expect(compileModule({ imports: [LoadSheddingModule] })).rejects.toThrow(
      'Import LoadSheddingModule.forRoot()',
    );
  });

  it('rejects a second forRoot', async () => {
    const imports = [LoadSheddingModule.forRoot(), LoadSheddingModule.forRoot({ maxConcurrent: 5 })];
    await expect(compileModule({ imports })).rejects.toThrow('called twice');
  });

  it('takes its options from a class', async () => {
    class Options {
      createLoadSheddingOptions() {
        return { decide: () => 'shed' as const };
      }
    }
    const imports = [LoadSheddingModule.forRootAsync({ useClass: Options })];
    const { get } = await serve(ExpressAdapter, { imports, controllers: [HybridController] });
    expect((await get('/')).status).toBe(503);
  });

  // Nest 10 has no unwrap().
  itSinceNest(11)('does not shed the messages of a hybrid application', async () => {
    let microservice;
    const { get } = await serve(ExpressAdapter, shedAll, (app) => {
      const options = { host: '127.0.0.1', port: 0 };
      microservice = app.connectMicroservice({ transport: Transport.TCP, options }, { inheritAppConfig: true });
      return app.startAllMicroservices();
    });
    const options = { host: '127.0.0.1', port: microservice.unwrap().address().port };
    const client = ClientProxyFactory.create({ transport: Transport.TCP, options });
    try {
      expect(await firstValueFrom(client.send('client-info', {}))).toMatchObject({
        priority: 'normal',
        trusted: false,
      });
    } finally {
      client.close();
    }
    expect((await get('/')).status).toBe(503);
  });

  it.each(['graphql', 'ws'])('does not shed a %s context, in an application with no HTTP server', async (type) => {
    const app = await startApplication(shedAll);
    const controller = app.get(HybridController);
    const none = undefined;
    const resolver = app
      .get(ExternalContextCreator)
      .create(controller, controller.resolve, 'resolve', none, none, none, none, none, type);
    expect(await resolver(undefined, {})).toBe('resolved');
  });
});

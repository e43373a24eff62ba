import { describe, expect, it, jest } from '@jest/globals';
import { Controller, Get } from '@nestjs/common';
import { ExpressAdapter } from '@nestjs/platform-express';
import { RetryModule } from '../../../lib/index.js';
import { LoadSheddingModule, RequestDeadlineModule, RequestTimeout } from '../../../lib/server/index.js';
import { compileModule, startApplication } from '../../support/applications.js';
import { serve } from '../servers.js';
import { getRemainingTime } from './calls.js';

@Controller()
class TestController {
  handleExpired = jest.fn();

  @Get() getRemainingTime() {
    return getRemainingTime();
  }
  @Get('expired') @RequestTimeout(0.001) getExpired() {
    this.handleExpired();
  }
}

describe('RequestDeadlineModule', () => {
  it.each([
    [{ timeout: 0 }, 'timeout is 0'],
    [{ timeout: 'soon' }, "timeout is 'soon'"],
    [{ timeout: '30d' }, 'up to 24 days'],
    [{ cancelOnDisconnect: 'GET' }, "cancelOnDisconnect is 'GET'"],
    [{ timout: '1s' }, "'timout'"],
  ])('rejects %p', (options, message) => {
    expect(() => RequestDeadlineModule.forRoot(options as any)).toThrow(message);
  });

  it.each([-1, 'soon', undefined])('rejects @RequestTimeout(%p)', (timeout) => {
    expect(() => RequestTimeout(timeout as any)).toThrow('@RequestTimeout(): timeout is');
  });

  it.each([
    [[RequestDeadlineModule], 'Import RequestDeadlineModule.forRoot()'],
    [[RequestDeadlineModule.forRoot(), RequestDeadlineModule.forRoot({ timeout: 5 })], 'called twice'],
  ])('requires exactly one forRoot: %#', async (imports, message) => {
    await expect(compileModule({ imports })).rejects.toThrow(message);
  });

  class Options {
    createRequestDeadlineOptions() {
      return { timeout: '1h' };
    }
  }
  it.each([{ useClass: Options }, { useFactory: async () => ({ timeout: '1h' }) }])(
    'takes its options from %p',
    async (options) => {
      const imports = [RetryModule.forRoot(), RequestDeadlineModule.forRootAsync(options)];
      const { get } = await serve(ExpressAdapter, { imports, controllers: [TestController] });
      expect(Number((await get('/')).body) / 3_600_000).toBeCloseTo(1, 1);
    },
  );

  it('starts in an application with no HTTP server', async () => {
    const app = await startApplication({ imports: [RequestDeadlineModule.forRoot({ timeout: 1 })] });
    expect(app.get(RequestDeadlineModule)).toBeInstanceOf(RequestDeadlineModule);
  });

  it.each([
    ['before', [LoadSheddingModule.forRoot(), RequestDeadlineModule.forRoot()]],
    ['after', [RequestDeadlineModule.forRoot(), LoadSheddingModule.forRoot()]],
  ])("passes the route's deadline to a LoadSheddingModule that is imported %s it", async (_, imports) => {
    const { app, get, events } = await serve(ExpressAdapter, { imports, controllers: [TestController] });
    expect((await get('/expired')).status).toBe(503);
    expect(events).toEqual([{ type: 'shed', priority: 'normal', cause: 'deadline' }]);
    expect(app.get(TestController).handleExpired).not.toHaveBeenCalled();
  });
});

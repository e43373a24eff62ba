import { PassThrough } from 'node:stream';
import { describe, expect, it, jest } from '@jest/globals';
import { Controller, Get, Module, Post, Res, Sse, StreamableFile } from '@nestjs/common';
import { defer, map } from 'rxjs';
import { RequestTimeout } from '../../../lib/server/index.js';
import { advanceTime } from '../../support/time.js';
import { waitUntil } from '../../support/wait-until.js';
import { createFailingCall, createPendingCall, getRemainingTime } from './calls.js';
import { defineDeadlineTests } from './deadline-table.js';
import { startDeadlineServer, startRestEndpoint, TRANSPORTS } from './endpoints.js';

/** Replaces the method with a function of another name, as tracing decorators do. */
function Wrap(_target, _key, descriptor) {
  const method = descriptor.value;
  descriptor.value = function wrapper(...args) {
    return method.apply(this, args);
  };
}

describe.each(TRANSPORTS)('request deadlines of a controller on %s', (_, Adapter) => {
  defineDeadlineTests((handle, setup) => startRestEndpoint(Adapter, handle, setup));

  function startServer(handle, imports: any[] = []) {
    @Controller()
    class TestController {
      @Get('plain') getPlain() {
        return handle();
      }
      @Get('manual') async respondManually(@Res() response) {
        response.send(await handle());
      }
      @Get('wrapped') @Wrap async respondThroughWrapper(@Res() response) {
        response.send(await handle());
      }
      @Sse('events') getEvents() {
        return defer(handle).pipe(map((data) => ({ data })));
      }
      @Post('upload') @RequestTimeout('1m') upload() {
        return handle();
      }
    }
    return startDeadlineServer(Adapter, { timeout: 1500 }, { controllers: [TestController], imports });
  }

  it('cancels a HEAD request on a disconnect', async () => {
    const { execute, operation, waitForStart } = createFailingCall();
    const { disconnect } = (await startRestEndpoint(Adapter, execute, {})).call({ method: 'HEAD' });
    await waitForStart();
    await disconnect();
    await advanceTime(10_000);
    expect(operation).toHaveBeenCalledTimes(1);
  });

  it.each(['/manual', '/wrapped'])('sends no 504 in place of a handler that injects the response: %s', async (path) => {
    const write = createPendingCall(false);
    const { response } = (await startServer(write.execute)).send(path);
    await write.waitForSignal();
    await advanceTime(10_000);
    await new Promise(setImmediate);
    write.resolve('written');
    expect(await response).toEqual({ status: 200, body: 'written' });
  });

  it.each([
    ['continues a download', async () => {}, 4],
    ['cancels a download on a disconnect', ({ disconnect }) => disconnect(), 2],
  ])('%s after the timeout', async (_, act, expectedAttemptCount) => {
    const { execute, operation } = createFailingCall();
    const handle = () => {
      const body = new PassThrough();
      body.write('start');
      execute().catch(() => body.end());
      return new StreamableFile(body);
    };
    const download = (await startServer(handle)).send('/plain');
    await new Promise((resolve) => download.request.once('response', resolve));
    await advanceTime(1600);
    await act(download);
    await advanceTime(10_000);
    expect(operation).toHaveBeenCalledTimes(expectedAttemptCount);
  });

  it('gives an @Sse() route no timeout, and cancels it on a disconnect', async () => {
    const { execute, waitForSignal } = createPendingCall(true);
    const { disconnect } = (await startServer(execute)).send('/events');
    const signal = await waitForSignal();
    await advanceTime(10_000);
    expect(signal.aborted).toBe(false);
    await disconnect();
    expect(signal.aborted).toBe(true);
  });

  it("applies the route's longer timeout to an upload that outlasts the module's", async () => {
    const { app, send } = await startServer(getRemainingTime);
    const handleRequest = jest.fn();
    app.getHttpServer().on('request', handleRequest);
    const { request, response } = send('/upload', { method: 'POST', body: null });
    request.write('{');
    await waitUntil(() => handleRequest.mock.calls.length > 0);
    await advanceTime(5000);
    request.end('}');
    const { status, body } = await response;
    // Express parses the body before the module's middleware starts the clock.
    expect([status, body]).toEqual([201, expect.stringMatching(/^(55|60)000$/)]);
  });

  it("applies the module's timeout to the middleware of other modules", async () => {
    const { execute, operation, waitForStart } = createFailingCall();
    @Module({})
    class AuthModule {
      configure(consumer) {
        consumer.apply((_request, _response, next) => void execute().catch(() => next())).forRoutes('plain');
      }
    }
    const { response } = (await startServer(() => 'ran', [AuthModule])).send('/plain');
    await waitForStart();
    await advanceTime(10_000);
    expect([(await response).status, operation.mock.calls.length]).toEqual([504, 2]);
  });
});

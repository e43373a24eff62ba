import { createServer, type Server } from 'node:net';
import { PGlite } from '@electric-sql/pglite';
import { PGLiteSocketServer } from '@electric-sql/pglite-socket';
import { afterEach, describe, expect, it } from '@jest/globals';
import { ConfigService } from '@nestjs/config';
import { firstValueFrom } from 'rxjs';
import { getGiveUpInfo, RetryModule, RetryService } from '../../../lib/index.js';
import { compileModule } from '../../support/applications.js';
import { listenOnLoopback, unusedPort } from '../../support/fault-proxy.js';
import { getRejection } from '../../support/outcome.js';
import { useFakeTimers } from '../../support/time.js';
import { loadRecipe, advanceUntilSettled } from './load-recipe.js';

const { Database } = await loadRecipe('wait-for-the-database-at-start-up');
let mockServer: Server | undefined;
afterEach(() => void mockServer?.close());

function compileApplication(port) {
  const config = new ConfigService({ DATABASE_URL: `postgres://postgres@127.0.0.1:${port}/postgres` });
  return compileModule({
    imports: [RetryModule.forRoot()],
    providers: [Database, { provide: ConfigService, useValue: config }],
  });
}

it('completes startup when the database becomes available', async () => {
  const [db, port] = [await PGlite.create(), await unusedPort()];
  const server = new PGLiteSocketServer({ db, host: '127.0.0.1', port, maxConnections: 4 });
  const app = await compileApplication(port);
  try {
    const firstEvent = firstValueFrom(app.get(RetryService).events$);
    const started = app.init();
    expect(await firstEvent).toMatchObject({ type: 'retry', error: { code: 'ECONNREFUSED' } });
    await server.start();
    await started;
    expect((await app.get(Database).pool.query('SELECT 7 AS seven')).rows).toEqual([{ seven: 7 }]);
    await app.close();
  } finally {
    await server.stop();
    await db.close();
  }
}, 120_000);

it('fails immediately on a wrong password', async () => {
  const fields = 'SFATAL\0C28P01\0Mpassword authentication failed\0\0';
  const errorResponse = Buffer.from([...Buffer.from('E'), 0, 0, 0, fields.length + 4, ...Buffer.from(fields)]);
  mockServer = createServer((socket) => socket.on('error', () => {}).once('data', () => socket.end(errorResponse)));
  const error = await getRejection((await compileApplication(await listenOnLoopback(mockServer))).init());
  expect(error.code).toBe('28P01');
  expect(getGiveUpInfo(error)).toMatchObject({ kind: 'permanent', attempts: 1 });
});

describe('behind a proxy that closes each connection', () => {
  useFakeTimers();

  it('keeps retrying, and fails startup within 90 s', async () => {
    mockServer = createServer((socket) => socket.destroy());
    const app = await compileApplication(await listenOnLoopback(mockServer));
    const startTime = performance.now();
    const { error, at } = await advanceUntilSettled(app.init());
    expect(getGiveUpInfo(error)?.reason).toBe('total-timeout');
    expect(at - startTime).toBeGreaterThan(80_000);
    expect(at - startTime).toBeLessThanOrEqual(90_000);
  });
});

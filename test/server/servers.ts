import { afterEach } from '@jest/globals';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { Test } from '@nestjs/testing';
import { ApplicationState } from '../../lib/nest/application-state.js';

export const PLATFORMS = [
  ['Express', ExpressAdapter],
  ['Fastify', FastifyAdapter],
] as [string, any][];

const openApplications: any[] = [];

afterEach(async () => {
  for (const app of openApplications.splice(0)) {
    const closed = app.close();
    app.getHttpServer().closeAllConnections?.();
    await closed;
  }
});

/** Starts a server on a free loopback port. It is closed when the test ends. */
export async function serve(Adapter, metadata, prepare: (app) => unknown = () => {}) {
  const module = await Test.createTestingModule(metadata).compile();
  const app = module.createNestApplication(new Adapter(), { logger: false });
  await prepare(app);
  await app.listen(0, '127.0.0.1');
  openApplications.push(app);
  const events: any[] = [];
  app.get(ApplicationState).runtime.subscribe((event) => events.push(event));
  const url = await app.getUrl();
  const get = async (path, tags?, init: any = {}) => {
    const headers = { ...(tags && { 'retry-context': tags }), ...init.headers };
    const response = await fetch(url + path, { ...init, headers });
    return { status: response.status, headers: Object.fromEntries(response.headers), body: await response.text() };
  };
  return { app, url, get, events };
}

import { connect } from 'node:net';
import { describe, expect, it } from '@jest/globals';
import { PLATFORMS } from '../servers.js';
import { itSinceNest } from '../../support/nest-version.js';
import { waitUntil } from '../../support/wait-until.js';
import { startTestServer } from './test-server.js';

describe.each(PLATFORMS)('the in-flight count is decremented on %s', (platform, Adapter) => {
  /** The count is compared exactly, which detects both a leak and a double decrement. */
  async function startCountingServer(prepare?) {
    let inFlight;
    const server = await startTestServer(
      Adapter,
      { decide: (_, load) => void (inFlight = load.inFlight) },
      {},
      prepare,
    );
    const waitForCount = (expected) => waitUntil(async () => (await server.get('/plain')) && inFlight === expected);
    return { ...server, waitForCount, getCount: async () => (await server.get('/plain')) && inFlight };
  }

  it.each([
    ['/guarded', 500],
    ['/broken', 500],
    ['/missing', 404],
    ['/throttled-raw', 503],
  ])('after %s', async (path, expected) => {
    const { getStatus, getCount } = await startCountingServer();
    expect(await getStatus(path)).toBe(expected);
    expect(await getCount()).toBe(0);
  });

  it('once, when a client disconnects and its handler ends later', async () => {
    const { holdRequests, waitForCount, getCount, controller } = await startCountingServer();
    const abortController = new AbortController();
    await holdRequests(2, { signal: abortController.signal });
    expect(await getCount()).toBe(2);
    abortController.abort();
    await waitForCount(0);
    for (const release of controller.releaseCallbacks) release();
    expect(await getCount()).toBe(0);
  });

  it.each([
    ['/download', 1],
    ['/events', 0],
  ])('when a client disconnects from %s, which counts as %p while it is open', async (path, expected) => {
    const { url, waitForCount, getCount } = await startCountingServer();
    const response = await fetch(url + path);
    expect(await getCount()).toBe(expected);
    await response.body!.cancel();
    await waitForCount(0);
  });

  it('when a client disconnects with pipelined requests', async () => {
    const { url, waitForCount, getCount, controller } = await startCountingServer();
    const socket = connect(Number(new URL(url).port), '127.0.0.1');
    socket.write('GET /hold HTTP/1.1\r\nHost: localhost\r\n\r\n'.repeat(15));
    await waitUntil(() => controller.releaseCallbacks.length === 15);
    expect(await getCount()).toBe(15);
    socket.destroy();
    await waitForCount(0);
  });

  // On Nest 10, the Fastify adapter cannot add middleware before init().
  itSinceNest(platform === 'Fastify' ? 11 : 10)('when a client disconnected during a middleware', async () => {
    const abortController = new AbortController();
    const waitForDisconnect = (request, response, next) => {
      if (request.url !== '/hold') return next();
      response.on('close', () => setImmediate(() => next()));
      abortController.abort();
    };
    const { holdRequests, getCount } = await startCountingServer((app) => app.use(waitForDisconnect));
    await holdRequests(1, { signal: abortController.signal });
    expect(await getCount()).toBe(0);
  });
});

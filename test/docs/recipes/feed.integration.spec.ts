import { createServer, type Socket } from 'node:net';
import { afterEach, beforeEach, expect, it } from '@jest/globals';
import { ConfigService } from '@nestjs/config';
import { listenOnLoopback } from '../../support/fault-proxy.js';
import { useEvents } from '../../support/logs.js';
import { trackObservable, useFakeTimers } from '../../support/time.js';
import { advanceUntil, loadRecipe, startRecipeApplication } from './load-recipe.js';

const { PriceFeed } = await loadRecipe('reconnect-a-feed-for-ever');
const formatPrice = (id) => `${JSON.stringify({ id, cents: 100 })}\n`;
const events = useEvents();
let app, port, feed, sockets: Socket[];

/** Sends each connection the price after the id that it requests. */
const server = createServer((socket) => {
  sockets.push(socket);
  socket
    .on('error', () => {})
    .on('data', (request) => socket.write(formatPrice(Number(String(request).split(' ')[1]) + 1)));
});

useFakeTimers();
beforeEach(async () => {
  sockets = [];
  port = await listenOnLoopback(server);
  app = await startRecipeApplication(
    [PriceFeed],
    ConfigService,
    new ConfigService({ FEED_HOST: '127.0.0.1', FEED_PORT: port }),
  );
  feed = trackObservable(app.get(PriceFeed).prices$);
  await advanceUntil(() => feed.values.length === 1);
});
afterEach(() => {
  feed.subscription.unsubscribe();
  return new Promise((resolve) => server.close(resolve));
});

async function expectToResume() {
  await advanceUntil(() => feed.values.length === 2 || feed.state !== 'pending');
  expect(feed).toMatchObject({ state: 'pending', values: [{ id: 1 }, { id: 2 }] });
}

it.each([
  ['a graceful close', (socket) => socket.end()],
  ['a reset', (socket) => socket.resetAndDestroy()],
  ['a partial line', (socket) => socket.end(formatPrice(2).slice(0, 5))],
  ['an idle timeout', () => {}],
])('resumes from the last id after %s', async (_name, injectFault) => {
  injectFault(sockets[0]);
  await expectToResume();
});

it('resumes after 30 refused connections', async () => {
  server.close();
  sockets[0]!.destroy();
  await advanceUntil(() => events('retry').length > 30 || feed.state !== 'pending');
  server.listen(port, '127.0.0.1');
  await expectToResume();
});

it('shares one connection, and closes it when the last subscriber unsubscribes', async () => {
  const second = trackObservable(app.get(PriceFeed).prices$);
  feed.subscription.unsubscribe();
  sockets[0]!.write(formatPrice(2));
  await advanceUntil(() => second.values.length === 1);
  second.subscription.unsubscribe();
  await advanceUntil(() => sockets[0]!.closed);
  expect(sockets).toHaveLength(1);
});

it('errors with the last error when the application closes during backoff', async () => {
  sockets[0]!.end();
  await advanceUntil(() => events('retry').length === 1);
  await app.close();
  expect(feed).toMatchObject({ state: 'rejected', error: { message: 'The feed closed' } });
});

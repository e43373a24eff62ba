import { AsyncLocalStorage } from 'node:async_hooks';
import { connect } from 'node:net';
import { describe, expect, it } from '@jest/globals';
import { PLATFORMS } from '../servers.js';
import { itSinceNest } from '../../support/nest-version.js';
import { waitUntil } from '../../support/wait-until.js';
import { startTestServer } from './test-server.js';

describe.each(PLATFORMS)('the queue for the event loop on %s', (platform, Adapter) => {
  it('sheds the timed-out requests of a long queue before their handlers, and no critical request', async () => {
    const { url, controller, events } = await startTestServer(Adapter, { maxEventLoopDelay: 1 });
    const paths = [...Array(30).fill('/busy'), '/checkout'];
    // Pipelined, so that they are all read in one event loop iteration.
    const socket = connect(Number(new URL(url).port), '127.0.0.1');
    socket.write(paths.map((path) => `GET ${path} HTTP/1.1\r\nHost: localhost\r\n\r\n`).join(''));
    let received = '';
    socket.on('data', (data) => (received += String(data)));
    const getStatuses = () => received.match(/(?<=HTTP\/1.1 )\d+/g) ?? [];
    await waitUntil(() => getStatuses().length === paths.length);
    socket.destroy();

    expect(getStatuses().slice(1)).toEqual([...Array(20).fill('503'), ...Array(10).fill('200')]);
    expect(controller.callCount + events.length).toBe(30);
    expect(events.at(-1)).toEqual({ type: 'shed', priority: 'normal', cause: 'event-loop' });
  });

  // On Nest 10, the Fastify adapter cannot add middleware before init().
  itSinceNest(platform === 'Fastify' ? 11 : 10)("keeps each request's async context", async () => {
    const storage = new AsyncLocalStorage();
    const contexts: unknown[] = [];
    const decide = ({ feature }) => void contexts.push([feature, storage.getStore()]);
    const enterContext = (request, _, next) => storage.run(request.url.split('?')[1], next);
    const { get } = await startTestServer(Adapter, { decide }, {}, (app) => app.use(enterContext));
    await Promise.all(['a', 'b', 'c'].map((name) => get(`/plain?${name}`, `feature=${name}`)));
    expect(contexts.map(String).sort()).toEqual(['a,a', 'b,b', 'c,c']);
  });
});

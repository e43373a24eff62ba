import { describe, expect, it } from '@jest/globals';
import { getEventListeners } from 'node:events';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { retryFetch } from '../../lib/http/index.js';
import { getRejection } from '../support/outcome.js';
import { waitUntil } from '../support/wait-until.js';
import { CLIENTS, createFastPolicy, startServer, replyPartially, getClosedPortUrl } from './support.js';
import { forceGarbageCollection } from '../support/collect-garbage.js';

/** Returns a request whose body factory creates streams that never end, and a `close` promise for each stream. */
function createEndlessBodyFactory() {
  const closed: Promise<unknown>[] = [];
  const body = () => {
    const stream = new Readable({ read() {} });
    stream.push('a');
    closed.push(new Promise((resolve) => stream.on('close', resolve)));
    return stream;
  };
  return { closed, request: { method: 'PUT', streamed: true, retry: { body } } };
}

describe.each(CLIENTS)('%s with a body factory', (_, client) => {
  it('closes the stream of each attempt whose connection was refused', async () => {
    const { closed, request } = createEndlessBodyFactory();
    await getRejection(client(createFastPolicy())(await getClosedPortUrl(), request));
    expect(await Promise.all(closed)).toHaveLength(4);
  });

  it('closes the stream of each attempt that got an early response, and leaves the last response readable', async () => {
    const { url, server } = await startServer(200);
    server.on('request', (_, response) => response.writeHead(503).end('busy'));
    const { closed, request } = createEndlessBodyFactory();
    expect(await text((await client(createFastPolicy())(url, request)).stream())).toBe('busy');
    expect(await Promise.all(closed)).toHaveLength(4);
  });
});

describe('retryFetch with a signal', () => {
  it('can be aborted after it has peeked at an unfinished body', async () => {
    const { url, requests } = await startServer((response) => {
      replyPartially(403, { 'content-type': 'application/json' })(response);
      response.write(' '.repeat(20_000));
    });
    const caller = new AbortController();
    const response = await retryFetch(createFastPolicy())(url, { signal: caller.signal });
    caller.abort();
    // A regression causes an unhandled rejection inside fetch, which fails the test.
    await requests[0].closed;
    await getRejection(response.text());
  });

  it('removes its listener from a long-lived signal when an unread response is garbage collected', async () => {
    const { signal } = new AbortController();
    const { url } = await startServer(200);
    await retryFetch(createFastPolicy())(url, { signal }).then(() => {});
    expect(getEventListeners(signal, 'abort')).toHaveLength(1);
    await waitUntil(() => (forceGarbageCollection(), getEventListeners(signal, 'abort').length === 0));
  });
});

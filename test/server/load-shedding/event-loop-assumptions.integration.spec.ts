import { execFileSync } from 'node:child_process';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { setImmediate } from 'node:timers/promises';
import { afterEach, beforeEach, describe, expect, it } from '@jest/globals';
import { AdmissionRateLimiter } from '../../../lib/server/load-shedding/admission-rate-limiter.js';
import { EventLoopQueue } from '../../../lib/server/load-shedding/event-loop-queue.js';
import { InFlightCounter } from '../../../lib/server/load-shedding/in-flight-counter.js';
import { waitUntil } from '../../support/wait-until.js';

const CLIENT_COUNT = 20;
const REQUEST = 'GET / HTTP/1.1\r\nHost: localhost\r\n\r\n';

/** `EventLoopQueue` and `event-loop-model.ts` share these assumptions, so only real sockets can check them. */
describe("Node's event loop", () => {
  let server, port, requestCount, acceptedCount;
  const countConnection = () => acceptedCount++;

  beforeEach(async () => {
    requestCount = acceptedCount = 0;
    subscribe('net.server.socket', countConnection);
    server = createServer(() => requestCount++);
    await once(server.listen(0, '127.0.0.1'), 'listening');
    port = server.address().port;
  });
  afterEach(() => {
    unsubscribe('net.server.socket', countConnection);
    server.close().closeAllConnections();
  });

  /** Blocks this event loop while another process connects, so that all requests are pending in the kernel. */
  function sendRequestsWhileBlocked() {
    const script = `for (let index = 0; index < ${CLIENT_COUNT}; index++)
      net.connect(${port}, '127.0.0.1').unref().write(${JSON.stringify(REQUEST)});`;
    execFileSync(process.execPath, ['-e', script]);
  }

  it('reads every open connection in one iteration', async () => {
    const sockets = Array.from({ length: CLIENT_COUNT }, () => connect(port, '127.0.0.1').on('error', () => {}));
    await waitUntil(() => acceptedCount === CLIENT_COUNT && sockets.every(({ connecting }) => !connecting));
    await setImmediate();
    for (const socket of sockets) socket.write(REQUEST);
    // Gives the kernel time to deliver the data, without running an iteration.
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 50);
    await setImmediate();
    expect(requestCount).toBe(CLIENT_COUNT);
    for (const socket of sockets) socket.destroy();
  });

  it('publishes one pending connection per iteration on net.server.socket, and reads it in the next', async () => {
    await setImmediate();
    sendRequestsWhileBlocked();
    for (let iteration = 1; iteration <= CLIENT_COUNT; iteration++) {
      await setImmediate();
      expect({ acceptedCount, requestCount }).toEqual({ acceptedCount: iteration, requestCount: iteration - 1 });
    }
  });

  it('lets EventLoopQueue read the requests of pending connections before it starts the oldest entry', async () => {
    sendRequestsWhileBlocked();
    const { waitMs } = await new EventLoopQueue(new AdmissionRateLimiter(new InFlightCounter())).enqueue(
      60_000,
      Infinity,
    );
    // On a slow machine, polling ends at its limit of 250 ms.
    expect(requestCount === CLIENT_COUNT || waitMs >= 250).toBe(true);
  });
});

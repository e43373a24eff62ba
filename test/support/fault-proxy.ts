import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Server, type Socket } from 'node:net';

/** What the proxy does with a client's chunk. `'cut-after'` forwards it and closes the connection on the response. */
export type FaultAction = 'pass' | 'cut-before' | 'cut-midway' | 'cut-after' | 'drop';

export async function listenOnLoopback(server: Server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return (server.address() as AddressInfo).port;
}

/** A loopback port that was free a moment ago. */
export async function unusedPort() {
  const server = createServer();
  const port = await listenOnLoopback(server);
  await once(server.close(), 'close');
  return port;
}

/** A TCP proxy to a loopback port, which applies `getAction` to each chunk from a client. */
export async function startFaultProxy(targetPort: number) {
  const clients = new Set<Socket>();
  const server = createServer({ noDelay: true }, (client) => {
    const upstream = connect({ port: proxy.targetPort, host: '127.0.0.1', noDelay: true });
    const cutConnection = () => {
      proxy.cutCount++;
      if (proxy.shouldReset()) client.resetAndDestroy();
      else client.destroy();
    };
    let dropsResponse = false;
    clients.add(client);
    client.on('error', () => {});
    client.on('close', () => {
      clients.delete(client);
      if (proxy.forwardsClose) upstream.end();
    });
    upstream.on('error', () => {}).on('close', () => client.end());
    upstream.on('data', (response) => (dropsResponse && !client.destroyed ? cutConnection() : client.write(response)));
    client.on('data', (chunk: Buffer) => {
      const action = dropsResponse ? 'pass' : proxy.getAction(chunk.toString('latin1'));
      if (action === 'cut-after') dropsResponse = true;
      if (action === 'pass' || action === 'cut-after') upstream.write(chunk);
      if (action === 'cut-midway') upstream.write(chunk.subarray(0, chunk.length >> 1));
      if (action === 'cut-before' || action === 'cut-midway') cutConnection();
    });
  });
  const proxy = {
    port: await listenOnLoopback(server),
    /** Where new connections go. */
    targetPort,
    cutCount: 0,
    /** If false, the server does not learn that a client has disconnected, as in a network partition. */
    forwardsClose: true,
    getAction: ((): FaultAction => 'pass') as (chunk: string) => FaultAction,
    /** Whether a cut sends RST instead of FIN. */
    shouldReset: () => false,
    /** Applies `action` to the first chunk that matches `pattern`, and resolves then. */
    once(pattern: RegExp, action: FaultAction) {
      return new Promise<void>((resolve) => {
        proxy.getAction = (chunk) => {
          if (!pattern.test(chunk)) return 'pass';
          proxy.getAction = () => 'pass';
          resolve();
          return action;
        };
      });
    },
    async close() {
      for (const client of clients) client.destroy();
      await once(server.close(), 'close');
    },
  };
  return proxy;
}

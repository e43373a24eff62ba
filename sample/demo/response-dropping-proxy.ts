import { connect, createServer, type Socket } from 'node:net';
import { getAddress, listenOnLoopback } from '../embedded/loopback.js';
import { logEvent } from './timeline.js';

/** A TCP proxy on loopback that can deliver a request and then close the connection instead of responding. */
export class ResponseDroppingProxy {
  droppedCount = 0;
  private requestToDrop?: string;
  private readonly server = createServer({ noDelay: true });

  /** Listens, and returns `targetUrl` with the proxy's address. */
  async start(targetUrl: string): Promise<string> {
    const url = new URL(targetUrl);
    const targetPort = Number(url.port);
    this.server.on('connection', (client) => this.forward(client, targetPort));
    await listenOnLoopback(this.server);
    url.host = getAddress(this.server);
    return url.href;
  }

  stop(): void {
    this.server.close();
  }

  /** Drops the response to the next request that contains `text`. */
  dropResponseTo(text: string): void {
    this.requestToDrop = text;
  }

  private forward(client: Socket, port: number): void {
    const upstream = connect({ port, host: '127.0.0.1', noDelay: true });
    client.on('error', () => {}).on('close', () => upstream.destroy());
    upstream.on('error', () => {}).on('close', () => client.destroy());
    client.pipe(upstream).pipe(client);
    client.on('data', (chunk) => {
      const text = this.requestToDrop;
      if (text === undefined || !chunk.includes(text)) return;
      this.requestToDrop = undefined;
      upstream
        .unpipe(client)
        .resume()
        .once('data', () => {
          this.droppedCount++;
          logEvent('network', `loses the response to ${text}`);
          client.destroy();
        });
    });
  }
}

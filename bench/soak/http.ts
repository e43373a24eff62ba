import { once } from 'node:events';
import { Agent, createServer, type IncomingMessage, request, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { setTimeout } from 'node:timers';
import type { Random } from './random.js';
import { RESPONSE_DELAY_MS } from './server.js';

/** An HTTP server that applies POST requests, and its client. The client's errors do not say what was sent. */
export class HttpDependency {
  requestCount = 0;
  pendingCount = 0;
  /** The ids of the requests that must be applied at most once, and have been applied. */
  readonly appliedIds = new Set<string>();
  private readonly server = createServer((request, response) => this.handleRequest(request, response));
  private readonly agent = new Agent({ keepAlive: true });
  private origin = '';

  constructor(
    private readonly random: Random,
    private readonly recordViolation: (invariant: string) => void,
  ) {}

  async start(): Promise<void> {
    await once(this.server.listen(0, '127.0.0.1'), 'listening');
    this.origin = `http://127.0.0.1:${(this.server.address() as AddressInfo).port}`;
  }

  /** `uniqueId` is undefined if the request may be applied twice. */
  async post(uniqueId: number | undefined, signal: AbortSignal | undefined): Promise<void> {
    const url = `${this.origin}/${uniqueId ?? ''}`;
    const send = ++this.requestCount % 2 === 0 ? this.sendWithFetch(url, signal) : this.sendWithNodeHttp(url, signal);
    this.pendingCount++;
    const status = await send.catch(() => undefined);
    this.pendingCount--;
    if (status !== 200) throw new Error('The request failed');
    // By itself this error is retryable. Only the observed POST forbids the retry.
    if (this.random.nextBoolean(0.1)) throw Object.assign(new Error('The next step failed'), { code: 'ECONNREFUSED' });
  }

  close(): void {
    this.agent.destroy();
    this.server.close();
    this.server.closeAllConnections();
  }

  private async sendWithFetch(url: string, signal: AbortSignal | undefined): Promise<number> {
    const response = await fetch(url, { method: 'POST', signal });
    await response.arrayBuffer();
    return response.status;
  }

  private sendWithNodeHttp(url: string, signal: AbortSignal | undefined): Promise<number | undefined> {
    return new Promise((resolve, reject) => {
      request(url, { method: 'POST', agent: this.agent, signal }, (response) => resolve(response.resume().statusCode))
        .on('error', reject)
        .end();
    });
  }

  private handleRequest({ url, socket }: IncomingMessage, response: ServerResponse): void {
    const { random, appliedIds } = this;
    const respond = (status: number): void => void response.writeHead(status).end();
    if (random.nextBoolean(0.2)) return respond(429);
    const id = url!.slice(1);
    if (appliedIds.has(id)) this.recordViolation('the server applied an unsafe request twice');
    if (id) appliedIds.add(id);
    if (random.nextBoolean(0.03)) return void socket.resetAndDestroy();
    if (random.nextBoolean(0.03)) setTimeout(respond, RESPONSE_DELAY_MS, 200);
    else respond(random.nextBoolean(0.1) ? random.pick([500, 502, 503]) : 200);
  }
}

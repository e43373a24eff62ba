import { createServer, type ServerResponse } from 'node:http';
import { getAddress, listenOnLoopback } from './loopback.js';

export const PRICES = { kettle: 4200, teapot: 2200 };

export function sendPrices(response: ServerResponse, prices: object = PRICES): void {
  response.setHeader('Content-Type', 'application/json').end(JSON.stringify(prices));
}

/** The supplier's price list and restock endpoint, on a free loopback port. */
export class SupplierServer {
  handleRequest: (response: ServerResponse) => void = sendPrices;
  handleRestock = (response: ServerResponse): void => void response.writeHead(202).end();
  private readonly server = createServer(({ method }, response) =>
    method === 'POST' ? this.handleRestock(response) : this.handleRequest(response),
  );

  get environment(): Record<string, string> {
    return { SUPPLIER_URL: `http://${getAddress(this.server)}/prices` };
  }

  start(): Promise<void> {
    return listenOnLoopback(this.server);
  }

  stop(): void {
    this.server.close().closeAllConnections();
  }
}

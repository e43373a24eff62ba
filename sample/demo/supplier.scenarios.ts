import type { ServerResponse } from 'node:http';
import { PRICES, sendPrices } from '../embedded/supplier-server.js';
import { sendEmptyPriceList, type DemoEnvironment } from './demo-environment.js';
import { checkOutcome, logEvent, startScenario, waitUntil } from './timeline.js';

type ResponseHandler = (response: ServerResponse) => void;

/** Serves the next two requests with `handlers`, and resolves with the interval between them in seconds. */
async function measureRequestInterval(
  { supplier }: DemoEnvironment,
  ...handlers: [ResponseHandler, ResponseHandler]
): Promise<number> {
  const times: number[] = [];
  supplier.handleRequest = (response) => (handlers[times.push(performance.now()) - 1] ?? sendEmptyPriceList)(response);
  await waitUntil('the shop has called twice', () => times.length >= 2);
  return (times[1]! - times[0]!) / 1000;
}

function sendRateLimit(response: ServerResponse): void {
  logEvent('supplier', 'responds 429 with "Retry-After: 1"');
  response.writeHead(429, { 'Retry-After': 1 }).end();
}

function sendPriceList(response: ServerResponse): void {
  logEvent('supplier', 'responds 200 with its prices');
  sendPrices(response);
}

function sendPauseDirective(response: ServerResponse): void {
  const directive = 'pause="1.5s"';
  logEvent('supplier', `responds 200 with "Retry-Control: ${directive}"`);
  sendEmptyPriceList(response.setHeader('Retry-Control', directive));
}

export async function runRateLimit(demo: DemoEnvironment): Promise<void> {
  startScenario('The price sync, which runs twice a second, is rate limited');
  const seconds = await measureRequestInterval(demo, sendRateLimit, sendPriceList);
  checkOutcome(`the shop waited at least that second (${seconds.toFixed(2)} s)`, seconds >= 1);
  await waitUntil('the price changes', async () => (await demo.getKettleRow()).cents === PRICES.kettle);
  logEvent('database', 'has the new prices');
}

export async function runRemotePause(demo: DemoEnvironment): Promise<void> {
  startScenario('The supplier pauses the shop with a response header');
  const seconds = await measureRequestInterval(demo, sendPauseDirective, sendPriceList);
  checkOutcome(`no call came during the pause, and then the sync resumed (${seconds.toFixed(2)} s)`, seconds >= 1.5);
}

export async function runWrappedError(demo: DemoEnvironment): Promise<void> {
  startScenario('A POST to the supplier fails, and the shop wraps the error without a cause');
  let requestCount = 0;
  demo.supplier.handleRestock = (response) => {
    requestCount++;
    logEvent('supplier', 'accepts the restock request, but its gateway responds 502');
    response.writeHead(502).end();
  };
  const { status } = await demo.sendRequest('/products/kettle/restock', { method: 'POST' });
  checkOutcome('the POST is not repeated', { status, requestCount }, { status: 500, requestCount: 1 });
}

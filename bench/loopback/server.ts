import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';

/** The server replies with the number of requests since the previous message. */
export interface CapacityMessage {
  /** Requests per second. At 0 the server responds with 503 at once. */
  readonly capacity: number;
}

let capacity = 0;
let requestCount = 0;
let queueEmptyAt = 0;

// A FIFO queue that never sheds, and also works on requests whose clients have timed out.
const server = createServer((_request, response) => {
  requestCount++;
  if (capacity === 0) return void response.writeHead(503).end();
  const now = performance.now();
  queueEmptyAt = Math.max(now, queueEmptyAt) + 1000 / capacity;
  setTimeout(() => response.end(), queueEmptyAt - now);
});

process.on('message', (message: CapacityMessage) => {
  capacity = message.capacity;
  process.send!(requestCount);
  requestCount = 0;
});
process.on('disconnect', () => process.exit());
server.listen(0, '127.0.0.1', () => process.send!(`http://127.0.0.1:${(server.address() as AddressInfo).port}`));

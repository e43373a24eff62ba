import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';

/** Replies to each byte with one byte. The value of the received byte is the delay in ms. */
const database = createServer({ noDelay: true }, (socket) => {
  socket.on('data', (delays: Buffer) => delays.forEach((ms) => setTimeout(() => socket.write('.'), ms)));
  // Servers are killed while queries are pending.
  socket.on('error', () => socket.destroy());
});
await once(database.listen(0, '127.0.0.1').unref(), 'listening');

export const databasePort = (database.address() as AddressInfo).port;

import { createServer } from 'node:net';
import type { AddressInfo } from 'node:net';

const BODY = '{"id":1,"name":"widget"}';
const RESPONSE = `HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: ${BODY.length}\r\n\r\n${BODY}`;

// A fixed response to each request line keeps the server cheap, so that the client limits the throughput.
const server = createServer({ noDelay: true }, (socket) => {
  socket.on('data', (chunk) => chunk.includes(' HTTP/1.1\r\n') && socket.write(RESPONSE));
  socket.on('error', () => socket.destroy());
});
server.listen(0, '127.0.0.1', () => process.send!(`http://127.0.0.1:${(server.address() as AddressInfo).port}`));
process.on('disconnect', () => process.exit());

import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';

const STALL_RATE = 0.01;
const STALL_MS = 1000;

const server = createServer((_request, response) => {
  const timer = setTimeout(() => response.end('ok'), Math.random() < STALL_RATE ? STALL_MS : 2 + Math.random() * 6);
  response.on('close', () => clearTimeout(timer));
});
server.listen(0, '127.0.0.1', () => process.send!(`http://127.0.0.1:${(server.address() as AddressInfo).port}`));
process.on('disconnect', () => process.exit());

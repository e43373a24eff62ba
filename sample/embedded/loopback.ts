import { once } from 'node:events';
import type { AddressInfo, Server } from 'node:net';

export async function listenOnLoopback(server: Server): Promise<void> {
  await once(server.listen(0, '127.0.0.1'), 'listening');
}

export function getAddress(server: Server): string {
  return `127.0.0.1:${(server.address() as AddressInfo).port}`;
}

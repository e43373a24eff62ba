import { afterAll } from '@jest/globals';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';

const CHANNELS = ['net.client.socket', 'tracing:net.server.listen:asyncStart', 'child_process', 'worker_threads'];

const usedChannels = new Set();
const recordChannel = (_message, name) => usedChannels.add(name);
for (const channel of CHANNELS) subscribe(channel, recordChannel);

afterAll(() => {
  for (const channel of CHANNELS) unsubscribe(channel, recordChannel);
  if (usedChannels.size === 0) return;
  const channels = [...usedChannels].join(', ');
  throw new Error(`A unit test used a socket, process or worker (${channels}). Rename it to *.integration.spec.ts.`);
});

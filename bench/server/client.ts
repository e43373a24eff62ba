import { fork } from 'node:child_process';
import { once } from 'node:events';
import { Agent, get } from 'node:http';
import { databasePort } from './database.js';
import type { Setup, Usage } from './server.js';

export const CLIENT_TIMEOUT_MS = 1000;

export type Kind = 'critical' | 'normal' | 'background';

/** `warm`: a large pool that is open already. `growing`: a pool that starts empty. `single-use`: no keep-alive. */
export const CONNECTIONS = ['warm', 'growing', 'single-use'] as const;
export type Connections = (typeof CONNECTIONS)[number];
const WARM_POOL_SIZE = 400;

export interface Server {
  /** Resolves with the status, or with 0 after a timeout or a reset. */
  send(kind?: Kind): Promise<number>;
  getUsage(): Promise<Usage>;
  stop(): void;
}

export async function startServer(setup: Setup, connections: Connections = 'growing'): Promise<Server> {
  const child = fork(new URL('server.js', import.meta.url), [JSON.stringify(setup), String(databasePort)]);
  const [url] = (await once(child, 'message')) as [string];
  const agent = new Agent({ keepAlive: connections !== 'single-use', maxFreeSockets: WARM_POOL_SIZE });
  const openConnection = (): Promise<unknown> =>
    new Promise((resolve) => get(`${url}/missing`, { agent }, (response) => response.resume().on('close', resolve)));
  if (connections === 'warm') await Promise.all(Array.from({ length: WARM_POOL_SIZE }, openConnection));
  return {
    send: (kind) =>
      new Promise((resolve) => {
        const tags = [
          ...(kind === 'background' ? ['priority=background'] : []),
          ...(setup.addition === 'deadlines' ? [`timeout=${CLIENT_TIMEOUT_MS}`] : []),
        ];
        const headers = tags.length > 0 ? { 'retry-context': tags.join(', ') } : {};
        const request = get(`${url}/${kind === 'critical' ? 'critical' : 'work'}`, { agent, headers });
        const timer = setTimeout(() => request.destroy(), CLIENT_TIMEOUT_MS);
        const settleRequest = (status: number): void => {
          clearTimeout(timer);
          resolve(status);
        };
        request.on('response', (response) => response.resume().on('close', () => settleRequest(response.statusCode!)));
        request.on('error', () => settleRequest(0));
      }),
    async getUsage() {
      child.send('usage');
      const [getUsage] = (await once(child, 'message')) as [Usage];
      return getUsage;
    },
    stop() {
      agent.destroy();
      child.kill();
    },
  };
}

/** Sends `count` requests from `callerCount` callers that each wait for the response, and returns the requests per second. */
export async function runClosedLoop(server: Server, callerCount: number, count: number): Promise<number> {
  const start = performance.now();
  let remainingCount = count;
  const runCaller = async (): Promise<void> => {
    while (remainingCount-- > 0) {
      const status = await server.send();
      if (status !== 200) throw new Error(`A request below capacity ended with status ${status}.`);
    }
  };
  await Promise.all(Array.from({ length: callerCount }, runCaller));
  return (count * 1000) / (performance.now() - start);
}

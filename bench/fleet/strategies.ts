import { ExponentialBackoff, handleAll, retry } from 'cockatiel';
import pRetry from 'p-retry';
import { type Client, createEngineStrategy, NO_RETRY, PLAIN_BACKOFF, type Strategy } from './simulator.js';

const [MAX_ATTEMPTS, INITIAL_DELAY_MS, MAX_DELAY_MS] = [4, 500, 30_000];

const retryAtFixedInterval: Client = async (operation) => {
  for (let attempt = 1; attempt < MAX_ATTEMPTS; attempt++) {
    try {
      return await operation();
    } catch {
      await new Promise((resolve) => setTimeout(resolve, INITIAL_DELAY_MS));
    }
  }
  return operation();
};

/** The peers take no clock, so the globals are redirected to the current run. Nothing else in this process uses them. */
function createPeerStrategy(name: string, createClient: () => Client): Strategy {
  return {
    name,
    createClient({ clock, random }) {
      Object.assign(globalThis, {
        setTimeout: (callback: () => void, delayMs = 0) => clock.setTimer(delayMs, callback, undefined),
        clearTimeout: (timer?: object) => timer && clock.clearTimer(timer),
      });
      Math.random = random;
      return createClient();
    },
  };
}

/** Each makes up to 4 attempts, and first waits about 500 ms. */
export const STRATEGIES: Strategy[] = [
  createEngineStrategy('default', {}),
  createEngineStrategy('strict', { budget: { strict: true } }),
  NO_RETRY,
  createPeerStrategy('fixed interval', () => retryAtFixedInterval),
  PLAIN_BACKOFF,
  createPeerStrategy('cockatiel', () => {
    const backoff = new ExponentialBackoff({ initialDelay: INITIAL_DELAY_MS, maxDelay: MAX_DELAY_MS });
    const policy = retry(handleAll, { maxAttempts: MAX_ATTEMPTS - 1, backoff });
    return (operation) => policy.execute(operation);
  }),
  createPeerStrategy(
    'p-retry',
    () => (operation) =>
      pRetry(operation, {
        retries: MAX_ATTEMPTS - 1,
        minTimeout: INITIAL_DELAY_MS,
        maxTimeout: MAX_DELAY_MS,
        randomize: true,
      }),
  ),
];

export function createThreeLayers(strategy: Strategy): Strategy {
  const createClient: Strategy['createClient'] = (services) => {
    const [outer, middle, inner] = [
      strategy.createClient(services),
      strategy.createClient(services),
      strategy.createClient(services),
    ];
    return (operation) => outer(async () => void (await middle(async () => void (await inner(operation)))));
  };
  return { name: strategy.name, createClient };
}

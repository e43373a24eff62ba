import { uniformInt } from 'pure-rand/distribution/uniformInt';
import { xoroshiro128plus } from 'pure-rand/generator/xoroshiro128plus';
import { getGiveUpInfo } from '../../lib/index.js';
import { type FaultAction, startFaultProxy } from '../support/fault-proxy.js';

const CUT_ACTIONS: FaultAction[] = ['cut-before', 'cut-midway', 'cut-after'];

/** Cuts the connection at 3 in 64 of the chunks that clients send, half of the time with a reset. */
export async function startChaosProxy(port: number) {
  const generator = xoroshiro128plus(1);
  const proxy = await startFaultProxy(port);
  proxy.getAction = () => CUT_ACTIONS[uniformInt(generator, 0, 63)] ?? 'pass';
  proxy.shouldReset = () => uniformInt(generator, 0, 1) === 0;
  return proxy;
}

/** Runs `operation` for each ID below `count`, ten at a time. Returns "done" or the failure kind for each. */
export async function runOperations(count: number, operation: (id: number) => Promise<unknown>) {
  const outcomes: string[] = [];
  let nextId = 0;
  const runWorker = async () => {
    for (let id = nextId++; id < count; id = nextId++) {
      outcomes[id] = await operation(id).then(
        () => 'done',
        (error) => getGiveUpInfo(error)?.kind ?? String(error),
      );
    }
  };
  await Promise.all(Array.from({ length: 10 }, runWorker));
  return outcomes;
}

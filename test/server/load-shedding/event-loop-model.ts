import * as channels from 'node:diagnostics_channel';
import { EventEmitter } from 'node:events';
import { jest } from '@jest/globals';
import { uniformFloat64 } from 'pure-rand/distribution/uniformFloat64';
import { xoroshiro128plus } from 'pure-rand/generator/xoroshiro128plus';

/** Milliseconds to read a request and respond, which also applies to a shed request. */
export const OVERHEAD_MS = 0.2;
/** A client closes its connection after this time. */
export const CLIENT_TIMEOUT_MS = 1000;
const KINDS = ['critical', 'background', 'retry', ...Array(7).fill('normal')];
const TAGS = { critical: 'priority=critical', background: 'priority=background', retry: 'attempt=2' };

let now = 0;
const nodeTiming = { idleTime: 0 };
const immediates: (() => void)[] = [];
const ticks: (() => void)[] = [];
const timers: { at: number; run: () => void }[] = [];
const accepted = channels.channel('model of net.server.socket');

jest.unstable_mockModule('node:perf_hooks', () => ({ performance: { now: () => now, nodeTiming } }));
jest.unstable_mockModule('node:process', () => ({ nextTick: (task) => ticks.push(task) }));
jest.unstable_mockModule('node:timers', () => ({
  setImmediate: (run) => immediates.push(run),
  // The order of the arguments is the one that `promisify` gives a function without a promise form of its own.
  setTimeout: (ms, run) => timers.push({ at: now + ms, run }),
}));
jest.unstable_mockModule('node:diagnostics_channel', () => ({
  ...channels,
  subscribe: (name, listener) => channels.subscribe(`model of ${name}`, listener),
  unsubscribe: (name, listener) => channels.unsubscribe(`model of ${name}`, listener),
}));
const { LoadSheddingGuard } = await import('../../../lib/server/load-shedding/load-shedding.guard.js');
const { parseSheddingConfig: readSheddingConfig } =
  await import('../../../lib/server/load-shedding/load-shedding.options.js');

/** `load(time)` is the arrival rate as a fraction of the capacity of a server whose handlers take `work` ms. */
export function createPoissonArrivals(load, duration, work) {
  const generator = xoroshiro128plus(1);
  const requests: any[] = [];
  for (let time = 0; time < duration;) {
    requests.push({ sentAt: time, work, kind: KINDS[Math.floor(uniformFloat64(generator) * KINDS.length)] });
    time -= (Math.log(1 - uniformFloat64(generator)) * (work + OVERHEAD_MS)) / load(time);
  }
  return requests;
}

function createContext({ kind, timeout }, response): any {
  const args = [
    { headers: { 'retry-context': [TAGS[kind], timeout && `timeout=${timeout}`].filter(Boolean).join(', ') } },
    response,
  ];
  return { getType: () => 'http', getArgByIndex: (i) => args[i], getClass: () => Map, getHandler: () => Map };
}

/** Runs a callback of the event loop, with the promises and ticks that follow from it. */
async function runTask(task) {
  for (; task; task = ticks.shift()) {
    task();
    for (let depth = 0; depth < 5; depth++) await Promise.resolve();
  }
}

/**
 * The real guard on a model of Node's event loop, on virtual time. Each iteration runs due timers, reads every open
 * connection, accepts one new one, and runs immediates. A handler waits `wait` ms for a socket and then computes for
 * its request's `work`. `backgroundWork(time)` is the ms of other work in an iteration.
 * Sets `isShed` or `latency` on each request. `event-loop-assumptions.integration.spec.ts` checks the model against Node.
 */
export async function runModel(requests, { wait = 0, keepAlive = true, backgroundWork, options }: any = {}) {
  now = nodeTiming.idleTime = 0;
  const guard = new LoadSheddingGuard(readSheddingConfig({ trust: () => true, ...options }), { emit() {} } as any);
  const unsent = [...requests];
  const readable: typeof timers = [];
  const open = new Map<any, any>();
  const takeDue = (list) => list.splice(0, list.findLastIndex(({ at }) => at <= now) + 1).map(({ run }) => run);

  const readRequest = async (request) => {
    now += OVERHEAD_MS;
    const response = Object.assign(new EventEmitter(), { setHeader() {}, writableEnded: false });
    open.set(request, response);
    try {
      await guard.canActivate(createContext(request, response));
    } catch {
      request.isShed = true;
      open.delete(request);
      return;
    }
    const finish = () => {
      now += request.work;
      request.latency = now - request.sentAt;
      if (!open.delete(request)) return;
      response.writableEnded = true;
      response.emit('finish');
    };
    if (wait) readable.push({ at: now + wait, run: finish });
    else finish();
  };

  const connected: any[] = [];
  while ([unsent, connected, readable, timers, immediates].some((list) => list.length > 0)) {
    for (const task of takeDue(timers)) await runTask(task);
    const backgroundWorkMs = backgroundWork?.(now) ?? 0;
    now += backgroundWorkMs + 0.01;
    const wakeAt = Math.min(...[unsent[0]?.sentAt, timers[0]?.at, readable[0]?.at].map((at) => at ?? Infinity));
    if (immediates.length + connected.length + backgroundWorkMs === 0 && wakeAt > now && wakeAt < Infinity) {
      nodeTiming.idleTime += wakeAt - now;
      now = wakeAt;
    }
    for (const [request, response] of open) {
      if (now < request.sentAt + CLIENT_TIMEOUT_MS) break;
      open.delete(request);
      Object.assign(response, { destroyed: true }).emit('close');
    }
    while (keepAlive && unsent[0]?.sentAt <= now) connected.push(unsent.shift());
    const tasks = [...takeDue(readable), ...connected.splice(0).map((request) => () => readRequest(request))];
    if (unsent[0]?.sentAt <= now) accepted.publish(connected.push(unsent.shift()));
    for (const task of tasks) await runTask(task);
    for (const task of immediates.splice(0)) await runTask(task);
  }
  return requests;
}

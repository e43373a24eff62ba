import { describe, expect, it } from '@jest/globals';
import { OVERHEAD_MS, createPoissonArrivals, runModel, CLIENT_TIMEOUT_MS } from './event-loop-model.js';

const isServedInTime = ({ latency }) => latency < CLIENT_TIMEOUT_MS;
const countShed = (requests) => requests.filter(({ isShed }) => isShed).length;
const createBurst = (count, sentAt, work, kind = 'normal') =>
  Array.from({ length: count }, () => ({ sentAt, work, kind }));

const SERVERS = [
  { work: 10 },
  { work: 10, keepAlive: false },
  { work: 25 },
  { work: 10, wait: 2, keepAlive: false },
  { work: 10, wait: 20 },
  { work: 10, wait: 20, keepAlive: false },
  { work: 25, wait: 20 },
];
/** The documentation states a lower goodput for these. */
const LONG_WAIT_SERVERS = [
  { work: 10, wait: 100 },
  { work: 10, wait: 100, keepAlive: false },
  { work: 5, wait: 200 },
];

describe('shedding by the wait for the event loop', () => {
  async function runOverload(server) {
    const [start, end] = [2000, 12_000];
    const isInOverload = (time) => time >= start && time < end;
    const load = (time) => (isInOverload(time) ? 3 : 0.6);
    const requests = await runModel(createPoissonArrivals(load, end + 4000, server.work), server);
    const getServedRatio = (kind) => {
      const sent = requests.filter((request) => request.kind === kind && isInOverload(request.sentAt));
      return sent.filter(isServedInTime).length / sent.length;
    };
    const servedInOverload = requests.filter(
      (request) => isServedInTime(request) && isInOverload(request.sentAt + request.latency),
    );
    const goodput = (servedInOverload.length * (server.work + OVERHEAD_MS)) / (end - start);
    const recovery = requests.findLast((request) => !isServedInTime(request)).sentAt - end;
    return { goodput, getServedRatio, recovery };
  }

  it.each(SERVERS)('keeps the goodput of %j at three times its capacity', async (server) => {
    const { goodput, getServedRatio, recovery } = await runOverload(server);
    expect(goodput).toBeGreaterThanOrEqual(0.9);
    expect(getServedRatio('critical')).toBe(1);
    expect(getServedRatio('normal')).toBeGreaterThan(getServedRatio('retry'));
    expect(getServedRatio('normal')).toBeGreaterThan(getServedRatio('background'));
    expect(recovery).toBeLessThan(2000);
  });

  it.each(LONG_WAIT_SERVERS)('serves the critical requests of %j, and recovers', async (server) => {
    const { getServedRatio, recovery } = await runOverload(server);
    expect(getServedRatio('critical')).toBeGreaterThanOrEqual(0.99);
    expect(recovery).toBeLessThan(2000);
  });

  it.each(SERVERS)(
    'recovers %j from a backlog whose clients have disconnected, while the overload lasts',
    async (server) => {
      const requests = createPoissonArrivals(() => 3, 10_000, server.work);
      requests.find(({ sentAt, kind }) => sentAt > 2000 && kind === 'critical').work = 1500;
      await runModel(requests, server);
      const later = requests.filter(({ sentAt, kind }) => sentAt > 7000 && kind === 'critical');
      expect(later.filter(isServedInTime).length / later.length).toBe(1);
    },
  );

  it('is disabled by a maxEventLoopDelay of Infinity, and goodput then collapses', async () => {
    const { goodput } = await runOverload({ work: 10, options: { maxEventLoopDelay: Infinity } });
    expect(goodput).toBeLessThan(0.2);
  });

  it.each([...SERVERS, ...LONG_WAIT_SERVERS, { work: 1 }, { work: 100 }])(
    'sheds nothing of %j at 70%% of its capacity',
    async (server) => {
      const requests = createPoissonArrivals(() => 0.7, server.work * 2000, server.work);
      expect(countShed(await runModel(requests, server))).toBe(0);
    },
  );

  it.each([
    ['a cold start', 0.6, 0, 400],
    ['a long stall', 0.1, 10, 2000],
  ])('sheds nothing after %s', async (_, load, index, work) => {
    const requests = createPoissonArrivals(() => load, 6000, 10);
    requests[index].work = work;
    expect(countShed(await runModel(requests))).toBe(0);
  });

  it.each([
    ['normal', 500],
    ['retry', 425],
    ['background', 350],
  ])('sheds a %s request that has waited %i ms, unless fewer than ten wait', async (kind, timeoutMs) => {
    const requests = await runModel(createBurst(100, 0, 25, kind));
    const started = timeoutMs / 25;
    expect(requests.map(({ isShed }) => !isShed)).toEqual(requests.map((_, index) => index < started || index > 90));
  });

  describe.each([700, 5000])('with one handler of %i ms on an idle server', (stallMs) => {
    it.each([
      [30, 1, {}],
      [300, 1, {}],
      [30, 10, {}],
      [30, 10, { keepAlive: false }],
      [30, 10, { wait: 20 }],
      [100, 1, { wait: 2, keepAlive: false }],
    ])('sheds none of %i requests of %i ms, wherever it is among them: %j', async (count, work, server) => {
      for (const index of [0, 5, count / 2]) {
        for (const kind of ['normal', 'critical']) {
          const requests = [1000, 20_000, 40_000].flatMap((sentAt) =>
            createBurst(count, sentAt, work).with(index, { sentAt, work: stallMs, kind }),
          );
          expect(countShed(await runModel(requests, server))).toBe(0);
        }
      }
    });
  });

  it.each([20, 50, 100])('does not take handlers that resume together after %i ms for a stall', async (wait) => {
    const waits: number[] = [];
    const decide = (_, { eventLoopDelay, wouldShed }) => void (wouldShed || waits.push(eventLoopDelay));
    const requests = createPoissonArrivals((time) => (time < 2000 ? 0.7 : 3), 20_000, 10);
    await runModel(requests, { wait, options: { decide } });
    // The last requests are admitted regardless of their wait, because the queue is short by then.
    expect(Math.max(...waits.slice(0, -9))).toBeLessThanOrEqual(500);
  });

  it('excludes only one stall from the wait, so a burst of slow handlers is shed', async () => {
    const requests = await runModel(createBurst(50, 0, 300));
    expect(requests.map(({ isShed }) => !isShed)).toEqual(requests.map((_, index) => index < 3 || index > 40));
  });

  it.each(SERVERS)('serves %j within a timeout tag of 600 ms at three times its capacity', async (server) => {
    const measureGoodput = async (timeout) => {
      const arrivals = createPoissonArrivals((time) => (time < 2000 ? 0.6 : 3), 8000, server.work);
      const requests = await runModel(
        arrivals.map((request) => ({ ...request, timeout })),
        server,
      );
      const served = requests.filter(({ sentAt, latency }) => sentAt > 4000 && latency < 600);
      return (served.length * (server.work + OVERHEAD_MS)) / 4000;
    };
    const goodput = await measureGoodput(600);
    // A handler that computes after an await can need more than the 300 ms that the queue leaves it.
    expect(goodput).toBeGreaterThan(server.wait === 20 ? 0.7 : 0.9);
    if (server.wait === 20) expect(await measureGoodput(undefined)).toBeLessThan(goodput - 0.1);
  });

  it('sheds a request whose timeout tag has expired, even from a short queue', async () => {
    const requests = [300, 1, 1, 1].map((work, index) => ({ sentAt: 0, work, timeout: [0, 200, 400, 0][index] }));
    expect((await runModel(requests)).map(({ isShed }) => !!isShed)).toEqual([false, true, false, false]);
  });

  it('passes the wait to decide, which can admit a timed-out request', async () => {
    const loads: any[] = [];
    const decide = (_, load) => loads.push(load) && 'admit';
    expect(countShed(await runModel(createBurst(50, 0, 20), { options: { decide } }))).toBe(0);
    expect(loads[30]).toEqual({ inFlight: 0, eventLoopDelay: expect.closeTo(30 * 20, -1), wouldShed: true });
  });

  it('does not count waiting requests against maxConcurrent', async () => {
    expect(countShed(await runModel(createBurst(50, 0, 1), { options: { maxConcurrent: 1 } }))).toBe(0);
  });

  it.each([10, 60])('sheds nothing beside a job that keeps the loop busy in steps of %i ms', async (step) => {
    const backgroundWork = (time) => (time < 5000 ? step : 0);
    const requests = [...createPoissonArrivals(() => 0.01, 2000, 1), ...createBurst(100, 2000, 1)];
    expect(countShed(await runModel(requests, { backgroundWork }))).toBe(0);
  });

  it('does not attribute the background work of an idle period to its few requests', async () => {
    const stallTimes = [1000, 4000, 7000];
    const backgroundWork = (time) => (time >= stallTimes[0]! && stallTimes.shift() ? 500 : 0);
    const sparseRequests = stallTimes.flatMap((at) => [
      ...createBurst(1, at, 1, 'critical'),
      ...createBurst(1, at + 1000, 1),
    ]);
    const requests = await runModel([...sparseRequests, ...createBurst(50, 10_000, 1)], { backgroundWork, wait: 20 });
    expect(Math.max(...requests.slice(-50).map(({ latency }) => latency))).toBeLessThan(100);
  });
});

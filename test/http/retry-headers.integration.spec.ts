import { describe, expect, it } from '@jest/globals';
import { parseRetryContext } from '../../lib/headers/retry-context.js';
import { CallRejectedError, getGiveUpInfo } from '../../lib/index.js';
import { useEvents } from '../support/logs.js';
import { getRejection } from '../support/outcome.js';
import { advanceTime, useFakeTimers } from '../support/time.js';
import { CLIENTS, createFastPolicy, reply, startServer } from './support.js';
import { getResolvedPolicy } from '../support/internals.js';

const events = useEvents();
const replyWithDirective = (header, status = 200) => reply(status, { 'Retry-Control': header });

describe.each(CLIENTS)('%s', (_, client) => {
  describe('Retry-Context', () => {
    it('is not sent without `client`', async () => {
      const { url, getSentHeaders } = await startServer(503, 200);
      await client(createFastPolicy({ feature: 'sync' }))(url);
      expect(getSentHeaders('retry-context')).toEqual([undefined, undefined]);
    });

    it("contains the attempt number and the origin's consecutive failures", async () => {
      const { url, getSentHeaders } = await startServer(503, 503, 503, 200);
      const policy = createFastPolicy({ maxAttempts: 2, feature: 'sync', priority: 'background' });
      const send = client(policy, { client: { name: 'shop', version: '1.4.2' } });
      for (let call = 0; call < 3; call++) await send(url);
      const context = 'client="shop", version="1.4.2", feature="sync", priority=background';
      expect(getSentHeaders('retry-context')).toEqual(
        ['1, failures=0', '2, failures=1', '1, failures=2', '2, failures=3', '1, failures=0'].map(
          (counts) => `${context}, attempt=${counts}`,
        ),
      );
    });

    it('encodes any text, and the feature and priority of the request', async () => {
      const { url, getSentHeaders } = await startServer(200);
      const [name, feature] = ['магазин 🛒', 'a"\r\nx-extra: 1, priority=critical'];
      await client(createFastPolicy(), { client: { name } })(url, { retry: { feature, priority: 'background' } });
      expect(parseRetryContext(getSentHeaders('retry-context')[0])).toMatchObject({
        client: name,
        feature,
        priority: 'background',
      });
      expect(getSentHeaders('x-extra')).toEqual([undefined]);
    });
  });

  describe('Retry-Control', () => {
    const createHonouringClient = (policy = createFastPolicy()) => client(policy, { obeyRetryControl: true });

    it('is ignored by default', async () => {
      const { url, requests } = await startServer(replyWithDirective('pause="1m"'));
      const send = client(createFastPolicy());
      await send(url);
      await send(url);
      expect([requests.length, events('directive')]).toEqual([2, []]);
    });

    it('pauses only that origin and that policy', async () => {
      const [pausing, other] = [await startServer(replyWithDirective('pause="1m"', 404), 200), await startServer(200)];
      const send = createHonouringClient();
      await send(pausing.url);
      const error = await getRejection(send(pausing.url));
      expect([error instanceof CallRejectedError, error.reason]).toEqual([true, 'paused']);
      expect((await send(other.url)).status).toBe(200);
      expect((await createHonouringClient()(pausing.url)).status).toBe(200);
    });

    it('applies to the call that received it, and emits one event for repeats', async () => {
      const { outcome } = await createHonouringClient()(
        (await startServer(replyWithDirective('max-attempts=2', 503))).url,
      );
      expect(getGiveUpInfo(outcome)?.attempts).toBe(2);
      expect(events('directive')).toEqual([
        { type: 'directive', action: 'applied', source: 'header', policy: 'unnamed' },
      ]);
    });

    it('cannot increase maxAttempts', async () => {
      const { outcome } = await createHonouringClient()(
        (await startServer(replyWithDirective('max-attempts=50', 503))).url,
      );
      expect(getGiveUpInfo(outcome)?.attempts).toBe(4);
    });

    it("blocks a feature, and sets the period of the policy's jobs", async () => {
      const { url } = await startServer(
        replyWithDirective('blocked-features=("search"), periods=("sync";period="20m")'),
      );
      const policy = createFastPolicy();
      const send = createHonouringClient(policy);
      await send(url);
      expect((await getRejection(send(url, { retry: { feature: 'search' } }))).reason).toBe('feature-blocked');
      expect((await send(url, { retry: { feature: 'cart' } })).status).toBe(200);
      const { state } = getResolvedPolicy(policy);
      expect(state.getJobRestrictions().getPeriod('sync')).toBe(1_200_000);
    });

    it('is ignored from a cross-origin redirect target', async () => {
      const otherOrigin = await startServer(replyWithDirective('pause="1m"'));
      const { url } = await startServer(reply(302, { location: otherOrigin.url }));
      const send = createHonouringClient();
      await send(url);
      expect((await send(url)).status).toBe(200);
      expect(events('directive').map(({ action }) => action)).toEqual(['ignored', 'ignored']);
    });

    it.each(['pause="1m", delay-factor="MARKER"', 'pause=60', 'MARKER', 'policy="MARKER", pause="1m"'])(
      'reports and ignores the invalid header %s',
      async (header) => {
        const { url } = await startServer(replyWithDirective(header), 200);
        const send = createHonouringClient();
        await send(url);
        expect((await send(url)).status).toBe(200);
        expect(events('directive')).toMatchObject([
          { action: 'ignored', problem: expect.stringMatching(/^Retry-Control/) },
        ]);
        expect(JSON.stringify(events('directive'))).not.toMatch(/MARKER|127\.0/);
      },
    );

    describe('with fake timers', () => {
      useFakeTimers();

      it('expires after at most 15 minutes', async () => {
        const { url } = await startServer(
          reply(200, { 'retry-control': 'pause="7d", ttl="7d"', connection: 'close' }),
          200,
        );
        const send = createHonouringClient();
        await send(url);
        await advanceTime(12 * 60_000);
        expect((await getRejection(send(url))).reason).toBe('paused');
        await advanceTime(3 * 60_000);
        expect((await send(url)).status).toBe(200);
      });
    });
  });
});

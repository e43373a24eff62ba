import { getEventListeners } from 'node:events';
import { afterAll, beforeAll, beforeEach, expect, it, jest } from '@jest/globals';
import pg from 'pg';
import { classifyFailure } from '../../lib/index.js';
import { inTransaction } from '../../lib/pg/index.js';
import { getRejectionKind, getRejection } from '../support/outcome.js';
import { insertItem, readItemIds, startPglite } from './pglite-support.js';

// Contention and crashes need several backends, and are in test/services.
let pglite: Awaited<ReturnType<typeof startPglite>>, pool: pg.Pool;
const createRaiseSql = (code) => `DO $$ BEGIN RAISE 'injected' USING errcode = '${code}'; END $$`;

beforeAll(async () => {
  pglite = await startPglite();
  pool = pglite.pool;
}, 120_000);
beforeEach(() => pool.query('TRUNCATE items'));
afterAll(() => pglite.close());

it('commits, returns the result and leaves no listener behind', async () => {
  const { signal } = new AbortController();
  const client = await pool.connect();
  client.release();
  const listeners = () => [
    client.listenerCount('error'),
    ...['readyForQuery', 'commandComplete'].map((event) => client.connection.listenerCount(event)),
  ];
  const before = listeners();
  expect(
    await inTransaction(pool, async (clientProxy) => (await insertItem(clientProxy, 1)).rowCount, { signal }),
  ).toBe(1);
  expect(listeners()).toEqual(before);
  expect(getEventListeners(signal, 'abort')).toEqual([]);
  expect(await readItemIds(pool)).toEqual([1]);
});

it.each([new Error('work failed'), 'text', undefined])(
  'rolls back, rethrows %p and keeps the connection',
  async (thrown) => {
    const work = async (client) => {
      await insertItem(client, 1);
      throw thrown;
    };
    await expect(inTransaction(pool, work)).rejects.toBe(thrown);
    expect(pool.idleCount).toBe(1);
    expect(await readItemIds(pool)).toEqual([]);
  },
);

it.each([
  ['serializable', 'serializable'],
  ['REPEATABLE READ', 'repeatable read'],
  [' Repeatable_Read ', 'repeatable read'],
  ['ReadCommitted', 'read committed'],
])('runs at isolation %p', async (isolation: any, level) => {
  const { rows } = await inTransaction(pool, (client) => client.query('SHOW transaction_isolation'), { isolation });
  expect(rows).toEqual([{ transaction_isolation: level }]);
});

it('rejects an unknown isolation, and a client in place of a pool', async () => {
  const isolation: any = 'serializable; DROP TABLE items';
  await expect(inTransaction(pool, () => {}, { isolation })).rejects.toThrow('unknown isolation');
  await expect(inTransaction(new pg.Client() as any, () => {})).rejects.toThrow('needs a pg Pool');
});

it.each([
  [
    { isolationLevel: 'serializable' },
    "unknown option 'isolationLevel'. Use one of: isolation, signal, idempotency, commitStatusTimeout.",
  ],
  ['serializable', "expected an object of options, not 'serializable'"],
  [{ isolation: 'snapshot' }, 'unknown isolation'],
  [{ signal: new AbortController() }, 'signal is an AbortController'],
  [new AbortController().signal, 'Use one of: isolation, signal, idempotency, commitStatusTimeout.'],
])('rejects the options %p before it runs anything', async (options: any, message) => {
  const work = jest.fn();
  const error = await getRejection(inTransaction(pool, work, options));
  expect(error).toMatchObject({ name: 'RetryConfigError', message: expect.stringContaining(message) });
  expect(work).not.toHaveBeenCalled();
});

it.each([
  ['ends', () => {}],
  ['continues', (client) => insertItem(client, 2)],
])('reports the swallowed failure that aborted the transaction when the work %s', async (_, continueWork) => {
  const work = async (client) => {
    await insertItem(client, 1);
    await client.query(createRaiseSql('40001')).catch(() => {});
    await continueWork(client);
  };
  expect(classifyFailure(await getRejection(inTransaction(pool, work)))).toEqual({ kind: 'transient', code: '40001' });
  expect(await readItemIds(pool)).toEqual([]);
});

it('reports a rollback whose cause went to a callback', async () => {
  const work = (client) => new Promise((resolve) => client.query(createRaiseSql('23505'), resolve));
  await expect(inTransaction(pool, work)).rejects.toThrow('rolled back');
});

it('commits after a failure that was rolled back to a savepoint', async () => {
  await inTransaction(pool, async (client) => {
    await insertItem(client, 1);
    await client.query('SAVEPOINT optional');
    await client.query(createRaiseSql('23505')).catch(() => client.query('ROLLBACK TO optional'));
  });
  expect(await readItemIds(pool)).toEqual([1]);
});

it('does not report success when the work rolled back by itself', async () => {
  await expect(inTransaction(pool, (client) => client.query('ROLLBACK'))).rejects.toThrow('must not send COMMIT');
});

it('does not report success when the work rolled back without waiting for it', async () => {
  const work = (client) => insertItem(client, 1).then(() => void client.query('ROLLBACK'));
  await expect(inTransaction(pool, work)).rejects.toThrow('must not send COMMIT');
});

it('writes nothing outside the transaction after the work rolled back, and rethrows its error', async () => {
  const work = async (client) => {
    const conflict = await getRejection(client.query(createRaiseSql('40001')));
    await client.query('ROLLBACK');
    await expect(insertItem(client, 1)).rejects.toThrow('after its transaction had ended');
    throw conflict;
  };
  expect([await getRejectionKind(inTransaction(pool, work)), await readItemIds(pool)]).toEqual(['transient', []]);
});

it.each(['COMMIT', 'end', 'SELECT 1; COMMIT; BEGIN', 'COMMIT AND CHAIN'])(
  'is ambiguous, whatever happens next, once the work has sent %p',
  async (statement) => {
    const continuations = [
      () => {},
      (client) => client.query(createRaiseSql('40001')),
      () => Promise.reject(new Error('work failed')),
    ];
    for (const [id, continueWork] of continuations.entries()) {
      const work = async (client) => {
        await insertItem(client, id);
        await client.query(statement);
        await continueWork(client);
      };
      const error = await getRejection(inTransaction(pool, work));
      expect([error.message, classifyFailure(error).kind]).toEqual([
        expect.stringMatching(/must not send/),
        'ambiguous',
      ]);
    }
    expect(await readItemIds(pool)).toEqual([0, 1, 2]);
  },
);

it('keeps one listener on a signal that many transactions share', async () => {
  const { signal } = new AbortController();
  const all = Array.from({ length: 20 }, (_, id) =>
    inTransaction(pool, (client) => insertItem(client, id), { signal }),
  );
  const listeners = getEventListeners(signal, 'abort');
  await Promise.all(all);
  expect(listeners).toHaveLength(1);
});

it('stops a branch that outlives the work from writing outside the transaction', async () => {
  let clientProxy;
  await getRejection(inTransaction(pool, (client) => (clientProxy = client).query(createRaiseSql('40P01'))));
  await expect(insertItem(clientProxy, 1)).rejects.toThrow('after its transaction had ended');
  expect(() => clientProxy.query('SELECT 1', () => {})).toThrow('after its transaction had ended');
  expect(() => clientProxy.release()).toThrow('releases its client itself');
  expect(await readItemIds(pool)).toEqual([]);
});

it("leaves another dependency's timeout ambiguous", async () => {
  const timeout = new DOMException('too slow', 'TimeoutError');
  expect(await getRejectionKind(inTransaction(pool, () => Promise.reject(timeout)))).toBe('ambiguous');
});

it('runs nothing when aborted before or while it waits for a client', async () => {
  const work = jest.fn();
  await expect(inTransaction(pool, work, { signal: AbortSignal.abort('early') })).rejects.toBe('early');

  const onlyClient = await pool.connect();
  const controller = new AbortController();
  const waiting = inTransaction(pool, work, { signal: controller.signal });
  controller.abort('late');
  await expect(waiting).rejects.toBe('late');
  onlyClient.release();
  expect(await readItemIds(pool)).toEqual([]);
  expect(work).not.toHaveBeenCalled();
});

it('resolves a COMMIT whose response was lost', async () => {
  void pglite.proxy.once(/COMMIT/, 'cut-after');
  expect(await inTransaction(pool, (client) => insertItem(client, 1).then(() => 'saved'))).toBe('saved');
  expect([pool.totalCount, await readItemIds(pool)]).toEqual([0, [1]]);
});

it('classifies a COMMIT that did not reach the server as transient', async () => {
  void pglite.proxy.once(/COMMIT/, 'cut-before');
  expect(await getRejectionKind(inTransaction(pool, (client) => insertItem(client, 1)))).toBe('transient');
  expect(await readItemIds(pool)).toEqual([]);
});

it('is ambiguous when the work sent COMMIT without awaiting it', async () => {
  const work = (client) => insertItem(client, 1).then(() => void client.query('COMMIT AND CHAIN'));
  expect([await getRejectionKind(inTransaction(pool, work)), await readItemIds(pool)]).toEqual(['ambiguous', [1]]);
});

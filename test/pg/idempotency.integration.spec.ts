import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, beforeEach, describe, expect, it, jest } from '@jest/globals';
import type pg from 'pg';
import { classifyFailure } from '../../lib/index.js';
import {
  createIdempotencyTable,
  deleteExpiredIdempotencyKeys,
  IDEMPOTENCY_TABLE_SQL,
  IdempotencyError,
  inTransaction,
} from '../../lib/pg/index.js';
import { getRejection, getRejectionKind } from '../support/outcome.js';
import { insertItem, readItemIds, startPglite } from './pglite-support.js';

const TABLE = 'safe_retry_idempotency_keys';
let pglite: Awaited<ReturnType<typeof startPglite>>, pool: pg.Pool;

const runKeyed = (work: (client) => any, options = {}) =>
  inTransaction(pool, work, { idempotency: { scope: 'user-1', key: 'key-1', ...options } });
const readRows = async () => (await pool.query(`TABLE ${TABLE}`)).rows;
const expireKeys = () => pool.query(`UPDATE ${TABLE} SET expires_at = now() - interval '1 second'`);

beforeAll(async () => {
  pglite = await startPglite();
  pool = pglite.pool;
}, 120_000);
beforeEach(async () => {
  await pool.query(`TRUNCATE items; DROP TABLE IF EXISTS ${TABLE}`);
  await createIdempotencyTable(pool);
});
afterAll(() => pglite.close());

describe('results', () => {
  it.each([
    [undefined, undefined],
    [null, null],
    [0, 0],
    ['\0\ud800"', '\0\ud800"'],
    [
      { z: new Date(0), a: [undefined], skipped: undefined },
      { z: '1970-01-01T00:00:00.000Z', a: [null] },
    ],
  ])('returns the same value for %j to the first call and a repeat', async (result, expected) => {
    const work = jest.fn((client) => insertItem(client, 1).then(() => result));
    const [first, repeat] = [await runKeyed(work), await runKeyed(work)];
    expect([first, repeat]).toStrictEqual([expected, expected]);
    expect(JSON.stringify(repeat)).toBe(JSON.stringify(expected));
    expect([work.mock.calls.length, await readItemIds(pool)]).toEqual([1, [1]]);
  });

  it.each([
    ['an error', () => Promise.reject(new Error('work failed')), 'work failed'],
    ['a caught statement failure', (client) => insertItem(client, 1).catch(() => {}), 'duplicate key'],
    ['an oversized result', () => 'é'.repeat(2 ** 19), 'is 1048588 bytes of JSON, and idempotency.maxResultBytes is'],
    ['a BigInt', () => ({ id: 1n }), 'the result of work cannot be converted to JSON'],
    ['a Map', () => new Map([[1, 2]]), 'the result of work cannot be converted to JSON'],
    ['a nested promise', () => ({ id: Promise.resolve(1) }), 'the result of work cannot be converted to JSON'],
    ['a Blob', () => new Blob(['a']), 'the result of work cannot be converted to JSON'],
    ['a stream', () => new ReadableStream(), 'the result of work cannot be converted to JSON'],
    ['ROLLBACK', (client) => client.query('ROLLBACK').then(() => 1), 'must not send'],
    ['ROLLBACK that is not awaited', (client) => void client.query('ROLLBACK'), 'must not send'],
    ['ROLLBACK AND CHAIN', (client) => client.query('ROLLBACK AND CHAIN').then(() => 1), 'must not send'],
  ])('stores nothing after %s', async (_, finishWork: any, message) => {
    await expect(runKeyed((client) => insertItem(client, 1).then(() => finishWork(client)))).rejects.toThrow(message);
    expect([await readRows(), await readItemIds(pool)]).toEqual([[], []]);
    expect(await runKeyed(() => 'second', { payload: 'different' })).toBe('second');
  });

  it('accepts a result of exactly maxResultBytes, and classifies a larger one as permanent', async () => {
    expect(await getRejectionKind(runKeyed(() => 'abc', { maxResultBytes: '14' }))).toBe('permanent');
    expect(await runKeyed(() => 'ab', { maxResultBytes: '14' })).toBe('ab');
  });

  it('is ambiguous for a repeat of work that sent COMMIT itself', async () => {
    const work = jest.fn((client: any) => client.query('COMMIT'));
    expect([await getRejectionKind(runKeyed(work)), await getRejectionKind(runKeyed(work))]).toEqual([
      'ambiguous',
      'ambiguous',
    ]);
    expect(work).toHaveBeenCalledTimes(1);
  });

  it('stores the result in the table that it claimed when the work changes search_path', async () => {
    await pool.query(`CREATE SCHEMA tenant; SET LOCAL search_path = tenant; ${IDEMPOTENCY_TABLE_SQL}`);
    await runKeyed((client) => client.query('SET LOCAL search_path = tenant').then(() => 'first'));
    expect(await runKeyed(() => 'second')).toBe('first');
  });
});

describe('keys and scopes', () => {
  it.each([
    [{ key: '"key-1"' }, {}],
    [{ key: ' key-1 ' }, {}],
    [{ key: ['key-1'] }, {}],
    [{ key: '"a\\"b"' }, { key: 'a"b' }],
    [
      { key: 7, scope: 42n },
      { key: '7', scope: '42' },
    ],
  ])('treats %p as a repeat of %p', async (repeat, first) => {
    expect([await runKeyed(() => 1, first), await runKeyed(() => 2, repeat)]).toEqual([1, 1]);
  });

  it.each([{ key: 'KEY-1' }, { scope: 'user-2' }, { scope: 'user-1k', key: 'ey-1' }])(
    'treats %j as another key',
    async (other) => {
      expect([await runKeyed(() => 1), await runKeyed(() => 2, other)]).toEqual([1, 2]);
    },
  );

  it.each([
    "'); DROP TABLE items; --",
    '$1\\',
    String.fromCharCode(
      ...Array(255)
        .keys()
        .map((n) => 0x4e00 + n * 73),
    ),
  ])('stores key and scope number %# as text', async (text) => {
    await runKeyed(() => text, { key: text, scope: text, payload: text });
    expect([await readRows(), await readItemIds(pool)]).toMatchObject([[{ key: text, scope: text }], []]);
  });

  it.each([
    [undefined, 'is missing'],
    [null, 'is missing'],
    [' ', 'is empty'],
    ['""', 'is empty'],
    ['k'.repeat(256), 'has 256 characters, and the limit is 255'],
    ['"a", "b"', 'starts with a quote'],
    [['a', 'b'], 'must be one string or integer'],
    [2 ** 53, 'must be one string or integer'],
    ['a\0', 'control character'],
    ['\ud800', 'invalid Unicode'],
  ])('rejects invalid key number %# with status 400', async (key, message) => {
    const work = jest.fn();
    const error = await getRejection(runKeyed(work, { key }));
    expect(error).toBeInstanceOf(IdempotencyError);
    expect(error).toMatchObject({ statusCode: 400, message: expect.stringContaining(message) });
    expect([classifyFailure(error).kind, work.mock.calls]).toEqual(['permanent', []]);
  });

  it.each([
    [{ scope: undefined }, 'idempotency.scope is missing'],
    [{ scope: { id: 1 } }, 'idempotency.scope must be one string or integer'],
    [{ ttl: 0 }, 'idempotency.ttl is 0'],
    [{ body: {} }, "unknown option 'idempotency.body'"],
  ])('rejects %j as a configuration error', async (options, message) => {
    const error = await getRejection(runKeyed(() => 1, options));
    expect(error).toMatchObject({ name: 'RetryConfigError', message: expect.stringContaining(message) });
  });
});

describe('payloads', () => {
  it('ignores the order of keys at every depth', async () => {
    await runKeyed(() => 1, { payload: { a: 1, b: [{ c: 2, d: 3 }] } });
    expect(await runKeyed(() => 2, { payload: { b: [{ d: 3, c: 2 }], a: 1 } })).toBe(1);
  });

  it.each([
    [{ amount: 1 }, { amount: '1' }],
    [
      [1, 2],
      [2, 1],
    ],
    [undefined, null],
    [Buffer.from('a'), Buffer.from('b')],
    [JSON.parse('{"__proto__":1}'), JSON.parse('{"__proto__":2}')],
  ])('rejects a repeat of %j with %j, with status 422', async (first, second) => {
    await runKeyed(() => 1, { payload: first });
    const error = await getRejection(runKeyed(() => 2, { payload: second }));
    expect([error.statusCode, error.code, classifyFailure(error).kind]).toEqual([
      422,
      'IDEMPOTENCY_KEY_REUSED',
      'permanent',
    ]);
    expect(await runKeyed(() => 3, { payload: first })).toBe(1);
  });

  it.each([new Set([1]), new URLSearchParams('a=1'), new ArrayBuffer(1)])(
    'rejects %p, which JSON loses',
    async (payload) => {
      await expect(runKeyed(() => 1, { payload })).rejects.toThrow('idempotency.payload cannot be converted to JSON');
    },
  );
});

describe('expiry', () => {
  it.each([
    [undefined, 24],
    ['7d', 168],
  ])('keeps a key with ttl %p for %d hours', async (ttl, hours) => {
    await runKeyed(() => 1, { ttl });
    const [{ expires_at: expiry }] = await readRows();
    expect((expiry - Date.now()) / 3_600_000).toBeCloseTo(hours, 1);
  });

  it('runs the work again for an expired key that has not been deleted', async () => {
    await runKeyed(() => 1);
    await expireKeys();
    expect([await runKeyed(() => 2, { payload: 'new' }), await runKeyed(() => 3, { payload: 'new' })]).toEqual([2, 2]);
  });

  it('deletes only expired keys, in batches', async () => {
    for (let key = 0; key < 5; key++) await runKeyed(() => 1, { key });
    await expireKeys();
    await runKeyed(() => 1);
    await expect(deleteExpiredIdempotencyKeys(pool, { signal: AbortSignal.abort('stopped') })).rejects.toBe('stopped');
    const query = jest.spyOn(pool, 'query');
    expect(await deleteExpiredIdempotencyKeys(pool, { batchSize: '2' })).toBe(5);
    const batches: any[] = await Promise.all(query.mock.results.map(({ value }) => value));
    query.mockRestore();
    expect([batches.map(({ rowCount }) => rowCount), await readRows()]).toMatchObject([[2, 2, 1], [{ key: 'key-1' }]]);
  });
});

describe('the stored format', () => {
  const request = {
    scope: 42,
    key: 'order-7',
    payload: { note: 'für Zoë', items: [{ sku: 'kettle', quantity: 2 }], amount: 1200 },
  };
  beforeEach(() =>
    pool.query(`DROP TABLE ${TABLE}; ${readFileSync(new URL('idempotency-row-v1.sql', import.meta.url), 'utf8')}`),
  );

  it('reads and writes version 1', async () => {
    const [{ payload_hash, result, version }] = await readRows();
    expect(await runKeyed(() => 'not run', request)).toEqual({ id: 7, createdAt: '2027-01-08T12:00:00.000Z' });
    await expireKeys();
    await runKeyed(() => ({ id: 7, createdAt: new Date('2027-01-08T12:00Z') }), request);
    expect(await readRows()).toMatchObject([{ payload_hash, result, version }]);
  });

  it('does not run the work for a row of an unknown version', async () => {
    await pool.query(`UPDATE ${TABLE} SET version = 2`);
    await expect(runKeyed(() => 'not run', request)).rejects.toThrow('has format version 2');
  });
});

import { describe, expect, it } from '@jest/globals';
import * as fc from 'fast-check';
import { formatRetryContext, parseRetryContext } from '../../lib/headers/retry-context.js';
import { createHeaderArbitrary, nameArbitrary, SEEDED } from './support.js';

describe('Retry-Context', () => {
  it('round-trips any tags in printable ASCII', async () => {
    const fields = {
      client: nameArbitrary,
      version: nameArbitrary,
      feature: nameArbitrary,
      priority: fc.constantFrom('critical', 'normal', 'background'),
      attempt: fc.integer({ min: 1 }),
      failures: fc.nat(),
      timeout: fc.integer({ min: 1 }),
    };
    await fc.assert(
      fc.property(fc.record(fields, { requiredKeys: ['client'] }), (tags) => {
        const header = formatRetryContext(tags);
        expect(header).toMatch(/^[ -~]+$/);
        expect(parseRetryContext(header)).toEqual(tags);
      }),
      SEEDED,
    );
  });

  it('fits the longest texts in any script', () => {
    const text = '語'.repeat(200);
    const tags = { client: text, version: text, feature: text, attempt: 1e9, failures: 1e9 };
    expect(parseRetryContext(formatRetryContext(tags))).toEqual(tags);
  });

  it('reads tokens, quoted numbers, any case of a priority and several lines, and drops unknown keys', () => {
    const tags = parseRetryContext(['client=shop, priority="Background"', 'attempt="2";x, region=eu']);
    expect(tags).toEqual({ client: 'shop', priority: 'background', attempt: 2 });
  });

  it.each([
    undefined,
    '',
    'client="open',
    'client=7',
    'client=("a")',
    'priority=urgent',
    'attempt=0',
    'failures=1.5',
    `client="${'x'.repeat(201)}"`,
    `client="shop", pad="${'x'.repeat(6144)}"`,
  ])('ignores malformed header %#', (header) => {
    expect(parseRetryContext(header)).toBeUndefined();
  });

  it.each([
    [1500, 'timeout=1500'],
    [1499.2, 'timeout=1500'],
    [0, 'timeout=1'],
    [-20, 'timeout=1'],
    [2 ** 31, ''],
    [Infinity, ''],
    [NaN, ''],
    [undefined, ''],
  ])('formats a timeout of %p as %p', (timeout, expected) => {
    expect(formatRetryContext({ timeout })).toBe(expected);
  });

  it.each(['0', '-5', '1.5', '"2s"', 'soon', '?1', '(1 2)', '2147483648', '999999999999999', '"Infinity"'])(
    'ignores timeout=%s, and keeps the other tags',
    (timeout) => {
      expect(parseRetryContext(`attempt=2, timeout=${timeout}`)).toEqual({ attempt: 2 });
    },
  );

  it('never throws, and returns only tags that round-trip', async () => {
    let acceptedCount = 0;
    await fc.assert(
      fc.property(
        createHeaderArbitrary(['client', 'version', 'feature', 'priority', 'attempt', 'failures', 'timeout']),
        (header) => {
          const tags = parseRetryContext(header);
          if (!tags || Object.values(tags).every((value) => value === undefined)) return;
          acceptedCount++;
          expect(parseRetryContext(formatRetryContext(tags))).toEqual(tags);
        },
      ),
      SEEDED,
    );
    expect(acceptedCount).toBeGreaterThan(20);
  });
});

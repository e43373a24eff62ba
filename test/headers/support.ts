import * as fc from 'fast-check';

export const SEEDED = { seed: 9651, numRuns: 1000 };

/** A valid name option: trimmed text of any characters, including control characters. */
export const nameArbitrary = fc
  .oneof(...(['binary', 'binary-ascii'] as const).map((unit) => fc.string({ unit, maxLength: 20 })))
  .map((text) => text.trim())
  .filter(Boolean);

/** Generates random text, and dictionaries of `keys` with values of every structured field type. */
export function createHeaderArbitrary(keys) {
  const value = fc.oneof(
    fc.constantFrom('?1', '@1', ':YQ==:', '()', '("a" 1)', '("a";period="1m")', '"30s"', '"99d"', '%"%ff"', 'critical'),
    fc.integer({ min: -2, max: 2000 }).map(String),
    fc.string().map((text) => JSON.stringify(text)),
  );
  const member = fc.tuple(fc.constantFrom(...keys, 'constructor'), value).map((pair) => pair.join('='));
  return fc.oneof(
    fc.string({ unit: 'binary' }),
    fc.string(),
    fc.array(member, { maxLength: 3 }).map((members) => members.join(', ')),
  );
}

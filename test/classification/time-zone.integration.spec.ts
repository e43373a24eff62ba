import { execFileSync } from 'node:child_process';
import { expect, it, jest } from '@jest/globals';
import { parseRetryDelay } from '../../lib/classification/retry-after.js';

it('reads a date without a zone as GMT, whatever the local zone', () => {
  // A test cannot change the zone of its own process.
  const parse = jest.spyOn(Date, 'parse');
  parseRetryDelay(new Map([['retry-after', 'Wed Nov  6 08:49:37 2030']]), 429);
  const script = 'process.stdout.write(String(Date.parse(process.argv[1])))';
  const parsedInTokyo = execFileSync(process.execPath, ['-e', script, parse.mock.calls[0]![0]], {
    env: { TZ: 'Asia/Tokyo' },
  });
  expect(Number(parsedInTokyo)).toBe(Date.UTC(2030, 10, 6, 8, 49, 37));
});

import { describe, expect, it } from '@jest/globals';
import * as fc from 'fast-check';
import { parseDirective } from '../../lib/core/directives/directive.js';
import { formatRetryControl, parseRetryControl } from '../../lib/headers/retry-control.js';
import { RetryConfigError } from '../../lib/index.js';
import { createHeaderArbitrary, nameArbitrary, SEEDED } from './support.js';

const MAX_DURATION_MS = 15 * 60_000;

describe('Retry-Control', () => {
  it('is written with units, and without the policy', () => {
    const directive = { policy: 'mail', ttl: '10m', pause: 1500, delayFactor: 1.0001, maxAttempts: 2 };
    expect(
      formatRetryControl(parseDirective({ ...directive, periods: { sync: '20m' }, blockedFeatures: ['a', 'é'] })),
    ).toBe(
      'ttl="600s", pause="1500ms", delay-factor=1, max-attempts=2, periods=("sync";period="1200s"), blocked-features=("a" %"%c3%a9")',
    );
  });

  it('round-trips any directive', async () => {
    const fields = {
      ttl: fc.integer({ min: 1, max: MAX_DURATION_MS }),
      pause: fc.nat(MAX_DURATION_MS),
      delayFactor: fc.integer({ min: 1000, max: 1e6 }).map((thousandths) => thousandths / 1000),
      maxAttempts: fc.integer({ min: 1 }),
      periods: fc.dictionary(nameArbitrary, fc.integer({ min: 1 }), { maxKeys: 3 }),
      blockedFeatures: fc.array(nameArbitrary, { maxLength: 3 }),
    };
    await fc.assert(
      fc.property(fc.record(fields, { requiredKeys: ['ttl', 'pause'] }), (input) => {
        const directive = parseDirective(input);
        expect(parseRetryControl(formatRetryControl(directive))).toEqual(directive);
      }),
      SEEDED,
    );
  });

  it.each([
    ['pause="30s"', { pause: 30_000, ttl: 300_000 }],
    ['pause=" 2 Minutes ",ttl="3M"', { pause: 120_000, ttl: 180_000 }],
    ['max_attempts="2", delayfactor=1.5, later-key=1', { maxAttempts: 2, delayFactor: 1.5, ttl: 300_000 }],
    ['blocked-features=search', { blockedFeatures: ['search'], ttl: 300_000 }],
    ['pause="14m"', { pause: 840_000, ttl: MAX_DURATION_MS }],
    ['pause="7d", ttl="1y"', { pause: MAX_DURATION_MS, ttl: MAX_DURATION_MS }],
  ])('parses %s', (header, directive) => {
    expect(parseRetryControl(header)).toEqual(directive);
  });

  it.each([
    ['pause=30', /pause must be a duration with a unit/],
    ['pause="30"', /pause must be a duration with a unit/],
    ['pause="-1s"', /pause must be/],
    ['pause=30s', /quoted durations/],
    ['maxAttempts=2', /lower-case keys/],
    ['ttl="0s", pause="1s"', /ttl must be/],
    ['delay-factor=0.5', /delay-factor must be a number from 1/],
    ['max-attempts=0', /max-attempts must be/],
    ['periods=("sync")', /periods must be/],
    ['policy="mail", pause="1s"', /cannot name a policy/],
    ['ttl="1m", puase="1s"', /changes nothing/],
    ['', /changes nothing/],
  ])('rejects %s', (header, message) => {
    expect(() => parseRetryControl(header)).toThrow(message);
  });

  it('has limits in both directions', () => {
    expect(() => parseRetryControl(`blocked-features=(${'a '.repeat(101)})`)).toThrow(/up to 100 names/);
    expect(() => parseRetryControl(`pause="1s", pad="${'x'.repeat(8192)}"`)).toThrow(/longer than 8192/);
    const blockedFeatures = Array(100).fill('x'.repeat(200));
    expect(() => formatRetryControl(parseDirective({ blockedFeatures }))).toThrow(/longer than 8192/);
  });

  it('returns a valid directive within the limit, or throws a RetryConfigError, for any input', async () => {
    let acceptedCount = 0;
    const keys = ['ttl', 'pause', 'delay-factor', 'max-attempts', 'periods', 'blocked-features'];
    await fc.assert(
      fc.property(createHeaderArbitrary(keys), (header) => {
        let directive;
        try {
          directive = parseRetryControl(header);
        } catch (error) {
          return expect(error).toBeInstanceOf(RetryConfigError);
        }
        acceptedCount++;
        expect(parseDirective(directive)).toEqual(directive);
        expect(Math.max(directive.ttl, directive.pause ?? 0)).toBeLessThanOrEqual(MAX_DURATION_MS);
      }),
      SEEDED,
    );
    expect(acceptedCount).toBeGreaterThan(20);
  });
});

import { expect, it } from '@jest/globals';
import { RedisRetryControlModule } from '../../lib/redis/index.js';
import { parseRetryControlConfig } from '../../lib/redis/directives/redis-retry-control.options.js';
import { compileModule } from '../support/applications.js';

it.each([
  undefined,
  '',
  'redis://',
  'http://:SECRET@cache.invalid',
  {},
  { host: undefined, password: 'SECRET' },
  { nodes: [] },
  { nodes: [{ port: 1 }] },
  { nodes: 'redis://:SECRET@cache.invalid' },
])('rejects the connection %j instead of defaulting to localhost, and omits it from the error', (connection: any) => {
  expect(() => RedisRetryControlModule.forRoot({ connection })).toThrow(/^(?!.*SECRET).*connection must be/);
});

it('omits from the error a URL that is passed instead of the options', () => {
  const url: any = 'redis://:SECRET@cache.invalid:1';
  expect(() => RedisRetryControlModule.forRoot(url)).toThrow(/^(?!.*SECRET).*\{ connection: url \}/);
});

it('names forRoot in the error when the class is imported alone', async () => {
  await expect(compileModule({ imports: [RedisRetryControlModule] })).rejects.toThrow('forRoot({ connection })');
});

it('names an unknown option', () => {
  expect(() => RedisRetryControlModule.forRoot({ url: 'x' } as any)).toThrow("unknown option 'url'");
});

it('normalizes a URL with surrounding spaces and an uppercase scheme, which would disable TLS in ioredis', () => {
  expect(parseRetryControlConfig({ connection: ' REDISS://cache.invalid:1\n' }).connection).toBe(
    'rediss://cache.invalid:1',
  );
});

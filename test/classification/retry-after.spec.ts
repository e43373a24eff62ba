import { afterAll, beforeAll, expect, it, jest } from '@jest/globals';
import { AxiosHeaders } from 'axios';
import { classifyFailure } from '../../lib/classification/classify-failure.js';
import { isRetryHeader, parseQuotas } from '../../lib/classification/retry-after.js';

const NOW = Date.UTC(2030, 10, 6, 8, 49, 7);
const getRetryAfter = (headers, status = 429) => classifyFailure({ response: { status, headers } }).retryAfter;

beforeAll(() => void jest.useFakeTimers({ now: NOW }));
afterAll(() => void jest.useRealTimers());

it.each<any>([
  { 'Retry-After': '30' },
  { 'RETRY-AFTER': ' 30.0 ' },
  { 'retry-after': 30 },
  { 'retry-after': ['10', '30'] },
  { 'retry-after': 'Wed, 06 Nov 2030 08:49:37 GMT' },
  { 'retry-after': 'wed, 06 nov 2030 08:49:37 gmt' },
  { 'retry-after': 'Wednesday, 06-Nov-30 08:49:37 GMT' },
  { 'retry-after': 'Wed Nov  6 08:49:37 2030' },
  { 'retry-after': 'Wed, 06 Nov 2030 10:49:37 +0200' },
  { 'retry-after': '2030-11-06T08:49:37' },
  { 'retry-after': 'Wed, 06 Nov 2030 09:00:30 GMT', date: 'Wed, 06 Nov 2030 09:00:00 GMT' },
  { 'retry-after-ms': '30000', 'retry-after': '31' },
  { 'retry-after-ms': 'soon', 'retry-after': '30' },
  { 'x-amz-retry-after': '30000' },
  { 'Retry-After-short': '1', 'Retry-After-long': '30' },
  { RateLimit: '"day";r=5;t=9000, "minute";r=0;t=30' },
  { RateLimit: 'r=0;t=30' },
  { RateLimit: 'Limit=10, Remaining=0, Reset=30' },
  { 'RateLimit-Remaining': '0', 'RateLimit-Reset': '30' },
  { 'X-RateLimit-Reset': '30' },
  { 'X-RateLimit-Reset': String(NOW / 1000 + 30) },
  { 'X-RateLimit-Reset': String(NOW + 30_000) },
  { 'x-ms-retry-after-ms': '30000', 'retry-after': '31' },
  { 'X-Retry-After': '30' },
  { 'X-Retry-After-Ms': '30000' },
  { 'X-Retry-In': '30s' },
  { 'X-Rate-Limit-Retry-After-Seconds': '30' },
  { 'x-ms-ratelimit-microsoft.consumption-retry-after': '30' },
  { 'X-RateLimit-Remaining': '0', 'X-RateLimit-Reset-After': '30.000' },
  { 'X-Rate-Limit-Time-Reset-Ms': '30000' },
  {
    'x-ratelimit-remaining-tokens': '0',
    'x-ratelimit-reset-tokens': '0m29.5s500ms',
    'x-ratelimit-remaining-requests': '9',
    'x-ratelimit-reset-requests': '6m0s',
  },
  { 'anthropic-ratelimit-tokens-remaining': '0', 'anthropic-ratelimit-tokens-reset': '2030-11-06T08:49:37Z' },
])('reads %j as 30 s', (headers) => {
  expect(Object.keys(headers).filter((name) => !isRetryHeader(name.toLowerCase()))).toEqual([]);
  expect([headers, new Headers(headers), new AxiosHeaders(headers)].map((form) => getRetryAfter(form))).toEqual([
    30_000, 30_000, 30_000,
  ]);
});

it.each(['', '-1', 'soon', 'NaN', 'Infinity', '1e3', '0x10', '99:99:99', '9'.repeat(2000)])(
  'falls back to the backoff on invalid value %#',
  (value) => {
    expect(getRetryAfter({ 'retry-after': value, ratelimit: value, 'x-ratelimit-reset': value })).toBeUndefined();
  },
);

it('reads zero and a past date as no delay, and keeps an enormous value finite', () => {
  const values = ['0', 'Sun, 06 Nov 1994 08:49:37 GMT', '99999999999', '9'.repeat(400)];
  expect(values.map((value) => getRetryAfter({ 'retry-after': value }))).toEqual([
    0,
    0,
    99_999_999_999_000,
    Number.MAX_SAFE_INTEGER,
  ]);
});

it('ignores the reset of a limit that is not exhausted', () => {
  expect(getRetryAfter({ 'x-ratelimit-remaining': '7', 'x-ratelimit-reset': '3000' })).toBeUndefined();
  expect(getRetryAfter({ 'x-ratelimit-reset': '3000' }, 500)).toBeUndefined();
});

it('reads a gRPC pushback', () => {
  const metadata = new Map([['grpc-retry-pushback-ms', ['1500']]]);
  expect(classifyFailure({ code: 14, details: '', metadata })).toEqual({
    kind: 'throttled',
    retryAfter: 1500,
    code: '14',
  });
});

it('selects the headers that classification reads, and no credentials', () => {
  const expected = ['date', 'retry-after', 'x-ms-retry-after-ms', 'ratelimit', 'x-rate-limit-reset', 'x-should-retry'];
  expect([...expected, 'set-cookie', 'authorization', 'location', 'x-update'].filter(isRetryHeader)).toEqual(expected);
});

it.each<[string, (headers) => object]>([
  ['responseHeaders', (responseHeaders) => ({ statusCode: 429, responseHeaders })],
  ['httpHeaders', (httpHeaders) => ({ httpStatus: 429, httpHeaders })],
  ['rawResponse', (headers) => ({ statusCode: 429, rawResponse: { headers: new Headers(headers) } })],
  ['$response', (headers) => ({ $response: { statusCode: 429, headers } })],
  ['meta', (headers) => ({ statusCode: 429, meta: { headers } })],
])("finds the headers in an error's %s", (_, createError) => {
  expect(classifyFailure(createError({ 'Retry-After': '2' }))).toMatchObject({ kind: 'throttled', retryAfter: 2000 });
});

it("classifies GitHub's secondary rate limit as throttled, with a default delay of 60 s", () => {
  const classifyResponse = (message, headers = {}) =>
    classifyFailure({
      response: { status: 403, data: { message }, headers: { 'x-ratelimit-remaining': '17', ...headers } },
    });
  const message = 'You have exceeded a secondary rate limit.';
  expect(classifyResponse(message)).toMatchObject({ kind: 'throttled', retryAfter: 60_000 });
  expect(classifyResponse(message, { 'retry-after': '5' })).toMatchObject({ kind: 'throttled', retryAfter: 5000 });
  expect(classifyResponse('Resource not accessible').kind).toBe('permanent');
});

it('lists each reported limit with its remaining count', () => {
  const headers = {
    ratelimit: '"day";r=5;t=9000',
    'x-ratelimit-limit-tokens': '100',
    'x-ratelimit-remaining-tokens': '40',
    'x-ratelimit-reset-tokens': '6m0s',
    'x-ratelimit-remaining': '0',
    'x-ratelimit-reset-requests': '1s',
  };
  expect(parseQuotas(new Map(Object.entries(headers)))).toEqual([
    { remaining: 5, resetMs: 9_000_000 },
    { remaining: 40, resetMs: 360_000 },
    { remaining: 0, resetMs: undefined },
  ]);
});

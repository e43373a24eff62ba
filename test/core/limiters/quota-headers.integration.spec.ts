import { expect, it } from '@jest/globals';
import { retryFetch } from '../../../lib/http/index.js';
import { RetryPolicy } from '../../../lib/index.js';
import { reply, startServer } from '../../http/support.js';
import { createArray } from './support.js';

const fetchText = async (url) => {
  const response = await fetch(url);
  if (!response.ok) throw new Error(await response.text());
  return response.text();
};

it.each([
  ['RateLimit', () => ({ ratelimit: '"default";r=0;t=360' })],
  ['X-RateLimit', () => ({ 'x-ratelimit-remaining': '0', 'x-ratelimit-reset': '360' })],
  [
    'OpenAI',
    () => ({
      'x-ratelimit-remaining-requests': '9',
      'x-ratelimit-reset-requests': '1s',
      'x-ratelimit-remaining-tokens': '0',
      'x-ratelimit-reset-tokens': '6m0s',
    }),
  ],
  [
    'Anthropic',
    () => ({
      'anthropic-ratelimit-requests-remaining': '0',
      'anthropic-ratelimit-requests-reset': new Date(Date.now() + 360_000).toISOString(),
    }),
  ],
])('pauses after a success whose %s headers report no remaining quota', async (_name, getHeaders) => {
  const { url, requests } = await startServer(reply(200, getHeaders()));
  const [policy, fetchWithRetry] = [
    new RetryPolicy({ shareRetryAfter: true }),
    retryFetch(new RetryPolicy({ shareRetryAfter: true })),
  ];
  for (const call of [() => policy.execute(() => fetchText(url)), () => fetchWithRetry(url)]) {
    await call();
    await expect(call()).rejects.toMatchObject({
      reason: 'shared-retry-after',
      retryAfter: expect.closeTo(360_000, -4.5),
    });
  }
  expect(requests).toHaveLength(2);
});

it.each([
  ['a remaining quota', { 'x-ratelimit-remaining': '1', 'x-ratelimit-reset': '360' }],
  ['the Retry-After of a polling response', { 'retry-after': '360' }],
])('does not pause after a success with %s', async (_name, headers) => {
  const { url, requests } = await startServer(reply(202, headers));
  const policy = new RetryPolicy({ shareRetryAfter: true });
  for (let index = 0; index < 2; index++) await policy.execute(() => fetchText(url));
  expect(requests).toHaveLength(2);
});

it('cuts the 429s of 75 concurrent calls from three policies by at least 80%', async () => {
  const [limit, windowMs] = [15, 300];
  async function countRejections(shareRetryAfter) {
    let [resetTime, usedCount, rejectionCount] = [0, 0, 0];
    const { url } = await startServer((response) => {
      const now = performance.now();
      if (now >= resetTime) [resetTime, usedCount] = [now + windowMs, 0];
      const isAccepted = usedCount < limit;
      if (isAccepted) usedCount++;
      else rejectionCount++;
      const headers = {
        'x-ratelimit-remaining': limit - usedCount,
        'x-ratelimit-reset': ((resetTime - now) / 1000).toFixed(3),
      };
      reply(isAccepted ? 200 : 429, headers)(response);
    });
    const options = { shareRetryAfter, maxAttempts: 50, initialDelay: 10, maxDelay: windowMs, budget: false };
    const policies = createArray(3, () => new RetryPolicy(options));
    await Promise.all(createArray(75, (index) => policies[index % 3]!.execute(() => fetchText(url))));
    return rejectionCount;
  }
  const [without, withSharing] = [await countRejections(false), await countRejections(true)];
  if (process.env.PRINT_MEASUREMENTS) console.log({ without, withSharing });
  expect(withSharing).toBeLessThanOrEqual(0.2 * without);
}, 30_000);

it('applies a rateLimit to each origin of an HTTP client, with a cost computed from the request', async () => {
  const [first, second] = [await startServer(200), await startServer(200)];
  const cost = (url) => (String(url).endsWith('/bulk') ? 100 : 0);
  const fetchWithRetry = retryFetch(new RetryPolicy({ rateLimit: { limit: 100, interval: '1h', cost } }));
  for (const url of [first.url, `${first.url}/bulk`, second.url]) await fetchWithRetry(url);
  await expect(fetchWithRetry(first.url)).rejects.toMatchObject({ reason: 'rate-limit' });
});

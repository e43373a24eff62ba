import { expect, it } from '@jest/globals';
import { EFFECT_CASES } from '../../core/context/effect-cases.js';
import { sendWithFetch, startStatusServer } from '../../core/context/support.js';
import { runJob, SHORT_DELAY, useBackend } from './support.js';

useBackend();

it.each(EFFECT_CASES)('sends the expected number of requests after %s', async (_case, operation, options, count) => {
  const { url, requests } = await startStatusServer();
  const send = (method, path) => sendWithFetch(url + path, method);
  await runJob({ ...SHORT_DELAY, maxAttempts: 4, ...options }, () => operation(send), 'failed');
  expect(requests).toHaveLength(count);
});

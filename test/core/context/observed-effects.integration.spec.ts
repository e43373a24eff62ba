import { describe, expect, it, jest } from '@jest/globals';
import { HttpException, InternalServerErrorException, Logger } from '@nestjs/common';
import { markFailure, Periodic, RetryModule } from '../../../lib/index.js';
import { getClosedPortUrl } from '../../http/support.js';
import { startApplication } from '../../support/applications.js';
import { ENTRY_POINTS } from '../../support/entry-points.js';
import { createHttpError } from '../../support/failures.js';
import { startApplicationWithPolicy } from '../../support/policies.js';
import { checkStatus, EFFECT_CASES } from './effect-cases.js';
import {
  CLIENTS,
  countAttempts,
  createPolicy,
  createRefusedError,
  runCall,
  sendWithFetch,
  startStatusServer,
  throwAfter,
} from './support.js';

// Imported after `@nestjs/core` has loaded, because jest cannot `require` an ES module that is still loading.
const { ThrottlerException } = await import('@nestjs/throttler');

/** Resolves once the job's first run has given up. */
async function runPeriodicJob(options, operation) {
  const { promise, resolve } = Promise.withResolvers();
  const job = { initialDelay: 1, maxDelay: 2, maxAttempts: 4, onGiveUp: resolve, ...options };
  let hasGivenUp = false;
  class Job {
    @Periodic(200, { policy: 'job', spread: 'phase' })
    async run() {
      if (!hasGivenUp) await operation();
    }
  }
  await startApplication({ imports: [RetryModule.forRoot({ policies: { job } })], providers: [Job] });
  await promise;
  hasGivenUp = true;
}

describe.each([
  ...ENTRY_POINTS.map(([name, run]): any => [name, (options, operation) => run(createPolicy(options), operation)]),
  ['a periodic job', runPeriodicJob],
])('through %s', (_name, run: any) => {
  it.each(EFFECT_CASES)('sends the expected number of requests after %s', async (_case, operation, options, count) => {
    const { url, requests } = await startStatusServer();
    await run(options, () => operation((method, path) => sendWithFetch(url + path, method))).catch(() => {});
    expect(requests).toHaveLength(count);
  });
});

describe.each(CLIENTS)('with %s', (_name, protocol, createClient) => {
  it.each(EFFECT_CASES)('sends the expected number of requests after %s', async (_case, operation, options, count) => {
    const { url, requests } = await startStatusServer(protocol);
    const send = createClient(url);
    await runCall(() => operation(send), options);
    expect(requests).toHaveLength(count);
  });

  it("uses the response's Retry-After delay for an error that hides it", async () => {
    const send = createClient((await startStatusServer(protocol)).url);
    const controller = new AbortController();
    const onRetry = jest.fn((_event: any) => controller.abort());
    await createPolicy({ onRetry })
      .execute(() => checkStatus(send('POST', '/429?Retry-After=2')), { signal: controller.signal })
      .catch(() => {});
    expect(onRetry.mock.calls[0]![0]).toMatchObject({ kind: 'throttled', status: 429, retryAfter: 2000 });
    expect(onRetry.mock.calls[0]![0].delay).toBeGreaterThanOrEqual(2000);
  });

  it('does not repeat a POST whose connection was lost, although the error hides that', async () => {
    const send = createClient((await startStatusServer(protocol)).url);
    expect(await runCall(() => throwAfter(send('POST', '/reset')))).toMatchObject({
      attemptCount: 1,
      giveUp: { kind: 'ambiguous', evidence: 'POST sent' },
    });
  });

  it('retries a POST whose connection was refused, although the error hides that', async () => {
    const send = createClient(await getClosedPortUrl());
    expect(await countAttempts(() => throwAfter(send('POST', '/201')))).toBe(4);
  });
});

describe('after a request and then a refused database connection', () => {
  it.each([
    ...['GET', 'HEAD', 'OPTIONS', 'PUT', 'DELETE', 'QUERY'].map((method) => [method, '/200', 4]),
    ...['POST', 'PATCH', 'MKCOL'].map((method) => [method, '/200', 1]),
    ...['/307', '/308', '/400', '/408', '/409', '/429', '/503?retry-after=0'].map((path) => ['POST', path, 4]),
    ...['/204', '/302', '/303', '/500', '/503', '/504', '/503?retry-after=soon'].map((path) => ['POST', path, 1]),
    ['POST', '/503?x-ratelimit-remaining=0&x-ratelimit-reset=1', 1],
    ['POST', '/408?content-type=application/json', 1],
  ] as any[])('%s %s makes %i attempts', async (method, path, expectedCount) => {
    const { url } = await startStatusServer();
    const operation = async () => {
      await sendWithFetch(url + path, method, { redirect: 'manual' });
      throw createRefusedError();
    };
    expect(await countAttempts(operation)).toBe(expectedCount);
  });
});

describe('the order of the rules', () => {
  /** Sends `requests`, such as `POST /201`, in turn, and then throws `createError()`. */
  async function runAfterRequests(requests, createError, options = {}) {
    const { url } = await startStatusServer();
    return runCall(async () => {
      for (const [method, path] of requests.map((line) => line.split(' '))) await sendWithFetch(url + path, method);
      throw createError();
    }, options);
  }
  const createThrottlingError = () =>
    Object.assign(new Error('Slow down'), { name: 'ThrottlingException', $metadata: {} });
  const createMailError = () =>
    Object.assign(new Error('Mail failed'), { responseCode: 421, response: '421 4.7.0 Rate limit exceeded' });

  it.each([
    ['a mark overrules an effect', ['POST /201'], () => markFailure(new Error(), 'transient'), 4, 'transient'],
    ['a permanent error stays permanent', ['POST /201'], () => new TypeError('bug'), 1, 'permanent'],
    ['a quota error stays quota', ['POST /201'], () => createHttpError(402), 1, 'quota'],
    ["a GET's error does not hide a POST", ['POST /201'], () => createHttpError(500, 'get'), 1, 'ambiguous'],
    ['a later 404 does not hide a POST', ['POST /201', 'GET /404'], () => new Error(), 1, 'ambiguous'],
    ['throttling inside a 200 is retried', ['POST /200'], createThrottlingError, 4, 'throttled'],
    ['throttling exempts one request only', ['POST /200', 'POST /200'], createThrottlingError, 1, 'ambiguous'],
    ['throttling does not exempt a 201', ['POST /201'], createThrottlingError, 1, 'ambiguous'],
    ['a 429 does not exempt an earlier POST', ['POST /200', 'GET /429'], () => createHttpError(429), 1, 'ambiguous'],
    ['a 429 does not exempt a later POST', ['GET /429', 'POST /200'], () => createHttpError(429), 1, 'ambiguous'],
    ["a mail server's throttling exempts nothing", ['POST /200'], createMailError, 1, 'ambiguous'],
    ['a local limiter exempts nothing', ['POST /200'], () => new ThrottlerException(), 1, 'ambiguous'],
    ['a 529 that the error shows is retried', ['POST /529'], () => new HttpException('', 529), 4, 'throttled'],
    ['a 404 classifies a generic 500', ['GET /404'], () => new InternalServerErrorException(), 1, 'permanent'],
    ['only the last response classifies', ['GET /404', 'GET /200'], () => new Error(), 4, 'unknown'],
    ['a 404 does not classify a specific error', ['GET /404'], createRefusedError, 4, 'transient'],
    ['x-should-retry is observed', ['GET /500?x-should-retry=false'], () => new Error(), 1, 'permanent'],
    ['the error decides if nothing was observed', [], () => new Error('boom'), 4, 'unknown'],
  ])('%s', async (_title, requests, createError, attemptCount, kind) => {
    expect(await runAfterRequests(requests, createError)).toMatchObject({ attemptCount, giveUp: { kind } });
  });

  it('gives a recognised failure without a delay the delay of the response', async () => {
    const { giveUp } = await runAfterRequests(['POST /429?retry-after=7200'], createThrottlingError);
    expect(giveUp).toMatchObject({ reason: 'max-retry-after', retryAfter: 7_200_000 });
  });

  it.each([
    [{ retryOn: 404 }, 'GET /404', 4],
    [{ retryOn: 500 }, 'POST /500', 4],
    [{ neverRetryOn: 500 }, 'GET /500', 1],
  ])('matches %j against the observed status of %s', async (options, request, attemptCount) => {
    expect(await runAfterRequests([request], () => new Error(), options)).toMatchObject({ attemptCount });
  });

  it('reports a call as aborted when its signal aborts after a POST', async () => {
    const { url } = await startStatusServer();
    const [controller, onGiveUp] = [new AbortController(), jest.fn()];
    const operation = () => throwAfter(sendWithFetch(`${url}/201`).then(() => controller.abort('stop')));
    await expect(createPolicy({ onGiveUp }).execute(operation, { signal: controller.signal })).rejects.toBe('stop');
    expect(onGiveUp.mock.calls).toMatchObject([[{ kind: 'aborted' }]]);
  });
});

it('logs the evidence, and no URL or header', async () => {
  const { url } = await startStatusServer();
  const { policy } = await startApplicationWithPolicy();
  using warn = jest.spyOn(Logger.prototype, 'warn');
  const send = () => sendWithFetch(`${url}/502/SECRET?set-cookie=SECRET`, 'POST', { headers: { cookie: 'SECRET' } });
  await policy.execute(() => checkStatus(send())).catch(() => {});
  expect(warn.mock.calls).toEqual([[expect.stringContaining('ambiguous failure, POST sent, 502; gave up')]]);
  expect(warn.mock.calls.join()).not.toMatch(/SECRET|127\.0/);
});

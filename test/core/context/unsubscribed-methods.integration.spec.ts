import { expect, it, jest } from '@jest/globals';
import { Controller, Get, UseInterceptors } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import { defer, from, lastValueFrom, Observable, of, Subject, throwError } from 'rxjs';
import { Retryable } from '../../../lib/index.js';
import { getStats } from '../../support/internals.js';
import { captureWarnings } from '../../support/logs.js';
import { waitUntil } from '../../support/wait-until.js';
import { addCleanup, createPolicy, sendWithFetch, startStatusServer, throwAfter } from './support.js';

function createPublisher(implementation, policy = createPolicy()) {
  const method = jest.fn<() => any>(implementation);
  class Publisher {
    @Retryable(policy)
    publish(): Observable<unknown> {
      return method();
    }
  }
  return { publisher: new Publisher(), method };
}

it('calls a method once if nobody subscribes, and does not subscribe to its result', async () => {
  const subscribe = jest.fn(() => of(1));
  const policy = createPolicy({ concurrency: { limit: 1 } });
  const { publisher, method } = createPublisher(() => defer(subscribe), policy);
  publisher.publish();
  await yieldToEventLoop();
  expect(method).toHaveBeenCalledTimes(1);
  expect(subscribe).not.toHaveBeenCalled();
  expect(getStats(policy).concurrency?.running ?? 0).toBe(0);
});

it('gives a late subscriber the result of that call', async () => {
  const { publisher, method } = createPublisher(() => of('sent'));
  const result = publisher.publish();
  await yieldToEventLoop();
  expect(await lastValueFrom(result)).toBe('sent');
  expect(method).toHaveBeenCalledTimes(1);
});

it('does not repeat a POST that the method sent before a late subscriber came', async () => {
  const { url, requests } = await startStatusServer();
  const { publisher } = createPublisher(() => {
    const response = sendWithFetch(`${url}/500`);
    return defer(() => throwAfter(response));
  });
  const result = publisher.publish();
  await waitUntil(() => requests.length > 0);
  await expect(lastValueFrom(result)).rejects.toThrow('The operation failed');
  expect(requests).toHaveLength(1);
});

it('retries for a late subscriber if the first call had no effect', async () => {
  const { publisher, method } = createPublisher(() => from(['sent']));
  method.mockReturnValueOnce(throwError(() => new Error('boom')));
  const result = publisher.publish();
  await yieldToEventLoop();
  expect(await lastValueFrom(result)).toBe('sent');
});

it('does not repeat a POST that the method sent before it threw without a subscriber', async () => {
  const { url, requests } = await startStatusServer();
  const { publisher, method } = createPublisher(() => {
    void sendWithFetch(`${url}/201`).catch(() => {});
    throw new Error('boom');
  });
  let result;
  const warnings = await captureWarnings(() => ((result = publisher.publish()), waitUntil(() => requests.length > 0)));
  expect(warnings).toEqual([expect.stringContaining('Publisher.publish threw')]);
  await expect(lastValueFrom(result)).rejects.toThrow('boom');
  expect(method).toHaveBeenCalledTimes(1);
});

it("passes the limiters before it calls a controller's method", async () => {
  const policy = createPolicy({ concurrency: { limit: 1 } });
  const responses: Subject<string>[] = [];
  @Controller()
  @UseInterceptors({ intercept: async (_context, next) => next.handle() })
  class Reports {
    @Get()
    @Retryable(policy)
    find(): Observable<string> {
      responses.push(new Subject());
      return responses.at(-1)!;
    }
  }
  const module = await Test.createTestingModule({ controllers: [Reports] }).compile();
  const app = module.createNestApplication({ logger: false });
  addCleanup(() => app.close());
  await app.listen(0, '127.0.0.1');
  const url = await app.getUrl();
  const statuses = Promise.all([sendWithFetch(url, 'GET'), sendWithFetch(url, 'GET')]);
  await waitUntil(() => getStats(policy).concurrency?.queued === 1);
  expect(responses).toHaveLength(1);
  for (const index of [0, 1]) {
    const response = await waitUntil(() => responses[index]);
    response.next('report');
    response.complete();
  }
  expect(await statuses).toEqual([200, 200]);
});

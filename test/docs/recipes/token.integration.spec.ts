import { Agent, createServer } from 'node:http';
import { afterEach, beforeEach, expect, it } from '@jest/globals';
import { HttpModule } from '@nestjs/axios';
import { RetryModule } from '../../../lib/index.js';
import { startApplication } from '../../support/applications.js';
import { listenOnLoopback } from '../../support/fault-proxy.js';
import { useFakeTimers } from '../../support/time.js';
import { loadRecipe, advanceUntilSettled } from './load-recipe.js';

const { OrdersApi } = await loadRecipe('refresh-a-token-on-401');
let orders, api;

const server = createServer(({ url, headers }, response) => {
  const isLogin = url === '/token';
  api[isLogin ? 'logins' : 'apiRequests']++;
  const isAllowed = isLogin || headers.authorization === `Bearer ${api.token}`;
  response.statusCode = api.statuses[isLogin ? 'login' : 'api'].shift() ?? (isAllowed ? 200 : 401);
  response.end(JSON.stringify(isLogin ? { token: api.token } : { url }));
});

useFakeTimers();
beforeEach(async () => {
  api = { token: 'first', logins: 0, apiRequests: 0, statuses: { login: [], api: [] } };
  const baseURL = `http://127.0.0.1:${await listenOnLoopback(server)}`;
  const http = HttpModule.register({ baseURL, proxy: false, httpAgent: new Agent() });
  orders = (await startApplication({ imports: [RetryModule.forRoot(), http], providers: [OrdersApi] })).get(OrdersApi);
  await orders.find(0);
  Object.assign(api, { token: 'second', logins: 0, apiRequests: 0 });
});
afterEach(() => new Promise((resolve) => server.close(resolve)));

it('logs in once for 50 calls whose token has expired', async () => {
  const ids = Array.from({ length: 50 }, (_, id) => id);
  const { value } = await advanceUntilSettled(Promise.all(ids.map((id) => orders.find(id))));
  expect(value).toEqual(ids.map((id) => ({ url: `/orders/${id}` })));
  expect(api).toMatchObject({ logins: 1, apiRequests: 100 });
});

it.each([
  ['api', 1],
  ['login', 2],
])('also retries a 503 on the %s request', async (step, logins) => {
  api.statuses[step].push(503);
  expect((await advanceUntilSettled(orders.find(1))).value).toEqual({ url: '/orders/1' });
  expect(api.logins).toBe(logins);
});

it.each([
  [429, 'resolved', 3],
  [500, 'rejected', 2],
])('after a login and a %i, a write is %s after %i requests', async (status, state, requestCount) => {
  api.statuses.api = [401, status];
  expect((await advanceUntilSettled(orders.create({}))).state).toBe(state);
  expect(api).toMatchObject({ logins: 1, apiRequests: requestCount });
});

it.each([
  [401, { apiRequests: 3, logins: 2 }],
  [403, { apiRequests: 1, logins: 0 }],
])('rethrows a persistent %i', async (status, counts) => {
  api.statuses.api = Array(10).fill(status);
  expect((await advanceUntilSettled(orders.find(1))).error.response.status).toBe(status);
  expect(api).toMatchObject(counts);
});

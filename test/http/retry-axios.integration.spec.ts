import { describe, expect, it, jest } from '@jest/globals';
import axios from 'axios';
import { createRequire } from 'node:module';
import { retryAxios } from '../../lib/http/index.js';
import { getGiveUpInfo, RetryPolicy } from '../../lib/index.js';
import { useEvents } from '../support/logs.js';
import { getRejection } from '../support/outcome.js';
import { waitUntil } from '../support/wait-until.js';
import { neverRespond, createFastPolicy, reply, startServer, replyPartially, getClosedPortUrl } from './support.js';

const events = useEvents();
const createAxios = (config = {}) => axios.create({ proxy: false, ...config });
const createRetryingAxios = (config = {}, policy = createFastPolicy(), options = {}) =>
  retryAxios(createAxios(config), policy, options);

async function importIsolatedAxios() {
  let copy;
  await jest.isolateModulesAsync(async () => void (copy = (await import('axios')).default));
  expect(copy).not.toBe(axios);
  return copy;
}

describe('retryAxios', () => {
  it('runs transforms and interceptors once for each call', async () => {
    const { url, requests } = await startServer(503, 503, reply(200, {}, { id: 7 }));
    const transformRequest = jest.fn((data) => `<${String(data)}>`);
    const transformResponse = jest.fn((data) => `(${String(data)})`);
    const instance = createAxios({ baseURL: `${url}/v1`, transformRequest, transformResponse });
    const onRequest = jest.fn((config: any) => config);
    instance.interceptors.request.use(onRequest);
    instance.interceptors.response.use((response) => response.data);
    retryAxios(instance, createFastPolicy()).interceptors.request.use(onRequest);
    expect(await instance.put('/items', 'a', { params: { q: 1 } })).toBe('({"id":7})');
    expect(requests.map(({ url, body }) => url + body)).toEqual(Array(3).fill('/v1/items?q=1<a>'));
    expect([transformRequest, transformResponse, onRequest].map(({ mock }) => mock.calls.length)).toEqual([1, 1, 2]);
  });

  it('is idempotent when installed twice, and does not affect other instances', async () => {
    const { url, requests } = await startServer(503);
    const policy = createFastPolicy();
    const instance = retryAxios(createRetryingAxios({}, policy), policy);
    await getRejection(instance.get(url));
    expect([requests.length, events('fault')]).toEqual([4, []]);
    await getRejection(instance.create().get(url));
    await getRejection(createAxios().get(url));
    expect(requests).toHaveLength(6);
  });

  it('keeps the first policy, and reports once that a second policy was ignored', async () => {
    const { url, requests } = await startServer(500);
    const instance = retryAxios(createRetryingAxios(), createFastPolicy({ idempotent: true }));
    await getRejection(instance.post(url));
    await getRejection(instance.post(url));
    expect(requests).toHaveLength(2);
    expect(events('fault').map(({ error }) => error.message)).toEqual([expect.stringContaining('its own instance')]);
  });

  it.each([
    ['the ESM build', async () => axios],
    ['the CommonJS build', async () => createRequire(import.meta.url)('axios')],
    ['a copy that cannot be imported, as in a bundle', importIsolatedAxios],
  ])('throws the AxiosError of %s, with transforms applied once', async (_, load) => {
    const build = await load();
    const { url, requests } = await startServer(503);
    const transforms = { transformRequest: (data) => `<${data}>`, transformResponse: (data) => `(${data})` };
    const error = await getRejection(
      retryAxios(build.create({ proxy: false, ...transforms }), createFastPolicy()).put(url, 'a'),
    );
    expect(error).toBeInstanceOf(build.AxiosError);
    expect([error.response.data, ...requests.map(({ body }) => body)]).toEqual([
      '(status 503)',
      ...Array(4).fill('<a>'),
    ]);
  });

  it('returns an error config that can be resent with the same idempotency key', async () => {
    const { url, getSentHeaders, requests } = await startServer(401, 503, 503, 503, reply(503, {}, { busy: true }));
    const instance = createRetryingAxios({}, createFastPolicy({ attemptTimeout: '20s' }), { idempotencyKey: true });
    const { config } = await getRejection(instance.post(url, { a: 1 }));
    expect((await getRejection(instance.request(config))).response.data).toEqual({ busy: true });
    expect(requests.map(({ body }) => body)).toEqual(Array(5).fill('{"a":1}'));
    expect(new Set(getSentHeaders('idempotency-key')).size).toBe(1);
  });

  it('retries a status that validateStatus accepts, and resolves with the last response', async () => {
    const response = await createRetryingAxios({ validateStatus: () => true }).get(
      (await startServer(reply(503, {}, { n: 1 }))).url,
    );
    expect([response.data, getGiveUpInfo(response)?.attempts]).toEqual([{ n: 1 }, 4]);
  });

  it('passes parsed JSON to predicates', async () => {
    const { url } = await startServer(
      reply(409, {}, { code: 'LOCKED' }),
      reply(200, {}, { done: false }),
      reply(200, {}, { done: true }),
    );
    const retryOn = ({ response }) => response.data.code === 'LOCKED';
    const instance = createRetryingAxios({}, createFastPolicy({ retryOn, retryOnResult: ({ data }) => !data.done }));
    expect((await instance.get(url)).data).toEqual({ done: true });
  });

  it('accepts a response object from the fallback', async () => {
    const instance = createRetryingAxios({}, createFastPolicy({ fallback: () => ({ status: 203, data: [1] }) }));
    expect(await instance.get(await getClosedPortUrl())).toMatchObject({ status: 203, data: [1] });
  });

  it('resends a Buffer and a native FormData, but not a streamed form', async () => {
    const { url, requests } = await startServer(503, 200, 503, 200, 503);
    const form = new FormData();
    form.append('file', new Blob(['file content']));
    await createRetryingAxios().put(url, Buffer.from('bytes'));
    await createRetryingAxios().put(url, form);
    const error = await getRejection(createRetryingAxios().putForm(url, { note: 'streamed' }));
    const [bytes, bytesRetry, multipart, multipartRetry] = requests.map(({ body, headers }) =>
      body.replaceAll(headers['content-type'].split('boundary=')[1], '|'),
    );
    expect([bytes, bytesRetry, multipartRetry]).toEqual(['bytes', 'bytes', multipart]);
    expect(multipart).toContain('file content');
    expect([getGiveUpInfo(error)?.reason, requests.length]).toEqual(['not-replayable', 5]);
  });

  it('retries a GET whose buffered body was truncated, but not a POST', async () => {
    const truncateBody = (response) => response.writeHead(200).write('half', () => response.socket.destroy());
    const { url, requests } = await startServer(truncateBody, 200, truncateBody);
    expect((await createRetryingAxios().get(url)).data).toBe('status 200');
    await getRejection(createRetryingAxios().post(url));
    expect(requests).toHaveLength(3);
  });

  it('applies the axios timeout option to each attempt', async () => {
    const error = await getRejection(createRetryingAxios({ timeout: 20 }).get((await startServer(neverRespond)).url));
    expect([error.code, getGiveUpInfo(error)?.attempts]).toEqual(['ECONNABORTED', 4]);
  });

  it('rejects when a cancel token is cancelled during backoff', async () => {
    const { token, cancel } = axios.CancelToken.source();
    const instance = createRetryingAxios({}, new RetryPolicy({ initialDelay: '10m', maxDelay: '10m' }));
    const call = getRejection(instance.get((await startServer(503)).url, { cancelToken: token }));
    await waitUntil(() => events('retry').length);
    cancel('cancel reason');
    expect(await call).toMatchObject({ code: 'ERR_CANCELED', message: 'cancel reason' });
  });

  it("calls the user's beforeRedirect", async () => {
    const beforeRedirect = jest.fn();
    await createRetryingAxios({ beforeRedirect }).get((await startServer(reply(302, { location: '/next' }), 200)).url);
    expect(beforeRedirect).toHaveBeenCalledTimes(1);
  });

  it('retries through the fetch adapter, where a failed POST is ambiguous because redirects are not observable', async () => {
    const { url, requests } = await startServer(
      replyPartially(503),
      200,
      reply(303, { location: await getClosedPortUrl() }),
    );
    expect((await createRetryingAxios().get(url, { adapter: 'fetch', responseType: 'stream' })).status).toBe(200);
    await requests[0].closed;
    await getRejection(createRetryingAxios().post(url, 'order', { adapter: 'fetch' }));
    expect(requests).toHaveLength(3);
  });

  it('follows no redirect through the fetch adapter with maxRedirects: 0', async () => {
    const { url, requests } = await startServer(429, reply(303, { location: await getClosedPortUrl() }));
    const error = await getRejection(createRetryingAxios({ adapter: 'fetch', maxRedirects: 0 }).post(url, 'order'));
    expect([error.status, requests.length]).toEqual([303, 2]);
  });

  it('throws for an object that is not an axios instance', () => {
    expect(() => retryAxios({} as any, createFastPolicy())).toThrow(/needs an instance/);
  });
});

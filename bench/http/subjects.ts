import axios, { type AxiosInstance } from 'axios';
import axiosRetry from 'axios-retry';
import fetchRetry from 'fetch-retry';
import { RetryPolicy } from 'nestjs-safe-retry';
import { retryAxios, retryFetch } from 'nestjs-safe-retry/http';

export type Method = 'GET' | 'POST';
export type Send = (url: string, method: Method) => Promise<unknown>;

const ORDER = { item: 'widget', quantity: 2 };
const headers = { authorization: 'Bearer token', 'content-type': 'application/json' };
const client = { name: 'shop', version: '1.4.2' };

function createFetchSender(send: typeof fetch): Send {
  return async (url, method) => {
    const response = await send(url, { method, headers, body: method === 'POST' ? JSON.stringify(ORDER) : undefined });
    return response.json();
  };
}

function createAxiosSender(install?: (instance: AxiosInstance) => unknown): Send {
  const instance = axios.create({ headers, proxy: false });
  install?.(instance);
  return (url, method) => (method === 'POST' ? instance.post(url, ORDER) : instance.get(url));
}

/** Ratios are to the first subject of each client. The second subject repeats the first, to show the noise. */
export const SUBJECTS_BY_CLIENT: Record<string, Record<string, Send>> = {
  fetch: {
    'bare fetch': createFetchSender(fetch),
    'bare fetch again': createFetchSender(fetch),
    retryFetch: createFetchSender(retryFetch(new RetryPolicy())),
    'retryFetch with tags': createFetchSender(retryFetch(new RetryPolicy(), { client })),
    'fetch-retry': createFetchSender(fetchRetry(fetch)),
  },
  axios: {
    'bare axios': createAxiosSender(),
    'bare axios again': createAxiosSender(),
    retryAxios: createAxiosSender((instance) => retryAxios(instance, new RetryPolicy())),
    'retryAxios with tags': createAxiosSender((instance) => retryAxios(instance, new RetryPolicy(), { client })),
    'axios-retry': createAxiosSender((instance) => axiosRetry(instance)),
  },
};

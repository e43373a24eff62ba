import { createRefusedError } from './support.js';

/** Each row has an operation on `send(method, path)`, the policy's options, and the expected number of requests. */
export const EFFECT_CASES: [string, (send) => Promise<unknown>, object, number][] = [
  ['POST 500', (send) => checkStatus(send('POST', '/500')), {}, 1],
  ['GET 500', (send) => checkStatus(send('GET', '/500')), {}, 4],
  ['GET 404', (send) => checkStatus(send('GET', '/404')), {}, 1],
  ['POST 429', (send) => checkStatus(send('POST', '/429')), {}, 4],
  ["an SDK's POST 502", (send) => throwSdkError(send('POST', '/502')), {}, 1],
  ["an SDK's idempotent POST 502", (send) => throwSdkError(send('POST', '/502')), { idempotent: true }, 4],
  [
    'POST 201 and a refused database connection',
    (send) => send('POST', '/201').then(() => Promise.reject(createRefusedError())),
    {},
    1,
  ],
];

export async function checkStatus(pendingStatus) {
  if ((await pendingStatus) >= 400) throw new Error('The request failed');
}

async function throwSdkError(pendingStatus) {
  throw Object.assign(new Error('API error'), { status: await pendingStatus });
}

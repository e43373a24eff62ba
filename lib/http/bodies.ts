import { finished, type Readable } from 'node:stream';
import { removeAbortTarget, addAbortTarget } from '../util/abort-targets.js';
import type { Attempt } from '../core/execution/attempt.js';
import { noop } from '../core/callbacks.js';
import { type BodyStream, isStream } from './http-transport.js';

const MAX_PEEK_BYTES = 16_384;
const PEEK_TIMEOUT_MS = 1000;

/** Some versions of Node cancel a response's body when its clone is collected, so the clone must live as long. */
const clones = new WeakMap<Response, Response>();

/** A body that is dropped unread never finishes, and the caller's signal may live as long as the process. */
const droppedBodies = new FinalizationRegistry<() => void>((unwatch) => unwatch());

const uploaded = new WeakSet<object>();

/** Frees the connection without waiting for the server. A body that a hook is reading is left to it. */
export function releaseBody(body: BodyStream | undefined): void {
  if (!body) return;
  if ('cancel' in body) body.cancel().catch(noop);
  else if (!body.readableFlowing) body.on('error', noop).destroy();
}

/**
 * An outer retry can pass the same stream again, and a used Node stream or generator would be sent as an empty body.
 * Other iterables may be iterable again, and fetch rejects a used web stream itself.
 */
export function claimUpload(upload: unknown): void {
  if (!isStream(upload) || !('pipe' in upload || 'next' in upload)) return;
  if (uploaded.has(upload)) throw new TypeError('This stream has been sent already. Give a Buffer or a body factory');
  uploaded.add(upload);
}

/**
 * Closes the factory's stream of a failed attempt, which neither client does. That would cut the response off too, so
 * it waits for the end of `responseBody`.
 */
export function closeUpload(upload: unknown, responseBody?: BodyStream): void {
  if (!isStream(upload)) return;
  if (responseBody) onFinished(responseBody, () => closeUpload(upload));
  else if ('destroy' in upload) upload.on('error', noop).destroy();
  else if ('cancel' in upload) releaseBody(upload);
}

/** The call ends at the headers, but the caller can abort until the body ends. */
export function abortBodyWith(signal: AbortSignal, attempt: Attempt, body: BodyStream): void {
  const target = { abort: () => attempt.abort(signal.reason) };
  const unwatch = (): void => {
    removeAbortTarget(signal, target);
    droppedBodies.unregister(target);
  };
  addAbortTarget(signal, target);
  droppedBodies.register(body, unwatch, target);
  onFinished(body, unwatch);
}

/** A JSON body that is small and comes promptly, read without using the response up. */
export async function peekJson(response: Response): Promise<unknown> {
  if (!response.body || !response.headers.get('content-type')?.toLowerCase().includes('json')) return undefined;
  const clone = response.clone();
  clones.set(response, clone);
  const reader = (clone.body as ReadableStream<Uint8Array>).getReader();
  // With the clone cancelled any earlier, an abort would end in an unhandled rejection inside fetch.
  onFinished(response.body, () => void reader.cancel().catch(noop));
  let timer: NodeJS.Timeout | undefined;
  const timeout = new Promise((resolve) => (timer = setTimeout(resolve, PEEK_TIMEOUT_MS)));
  // If the body cannot be read, the status and the headers decide alone.
  return Promise.race([readShortJson(reader).catch(noop), timeout]).finally(() => clearTimeout(timer));
}

async function readShortJson(reader: ReadableStreamDefaultReader<Uint8Array>): Promise<unknown> {
  const chunks: Uint8Array[] = [];
  for (let size = 0; size <= MAX_PEEK_BYTES;) {
    const { done, value } = await reader.read();
    if (done) return JSON.parse(Buffer.concat(chunks).toString());
    chunks.push(value);
    size += value.length;
  }
  return undefined;
}

/** Node's `finished` takes web streams too, without locking them. */
function onFinished(body: BodyStream, then: () => void): void {
  finished(body as Readable, then);
}

import { describe, expect, it, jest } from '@jest/globals';
import { Controller, Get, Post, Req } from '@nestjs/common';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { Test } from '@nestjs/testing';
import FormData from 'form-data';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { PassThrough, Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { defer, lastValueFrom, Observable } from 'rxjs';
import { Retryable } from '../../../lib/index.js';
import { createFlakyOperation } from '../../support/failures.js';
import { addCleanup, createPolicy, listen, runCall, throwAfter } from './support.js';

/** Returns a service whose methods pass their argument to `read` and then fail. */
function createUploader(read, options = {}) {
  const [operation, onGiveUp] = [jest.fn((input) => throwAfter(read(input))), jest.fn()];
  const policy = createPolicy({ onGiveUp, ...options });
  class Uploader {
    @Retryable(policy)
    async upload(input) {
      return operation(input);
    }

    @Retryable(policy)
    uploadAsStream(input): Observable<unknown> {
      return defer(() => operation(input));
    }
  }
  return { uploader: new Uploader(), operation, onGiveUp };
}

async function countUploads(input, read) {
  const { uploader, operation } = createUploader(read);
  await expect(uploader.upload(input)).rejects.toThrow('The operation failed');
  return operation.mock.calls.length;
}

function* generateChunks() {
  yield* ['first', 'second'];
}

async function* generateChunksAsync() {
  yield* generateChunks();
}

const createStream = () => Readable.from(generateChunks());

describe.each([
  ['a Node stream', createStream, text],
  ['a Node stream that is piped', createStream, (stream) => stream.pipe(new PassThrough())],
  ['a Node stream that is read in part', createStream, (stream) => stream.read()],
  ['a web stream', () => new Blob(['data']).stream(), text],
  ['a Request', () => new Request('http://localhost', { method: 'POST', body: 'data' }), (input) => input.text()],
  ['a generator', generateChunks, (input) => [...input]],
  ['an async generator', generateChunksAsync, (input) => Array.fromAsync(input)],
  ["a Map's iterator", () => new Map([[1, 2]]).values(), (input) => input.toArray()],
] as any[])('%s', (_name, createInput, read) => {
  it('stops the retries once it was read, as an argument, a property or an element', async () => {
    expect(await countUploads(createInput(), read)).toBe(1);
    expect(await countUploads({ name: 'file', body: createInput() }, ({ body }) => read(body))).toBe(1);
    expect(await countUploads([createInput()], ([body]) => read(body))).toBe(1);
  });

  it('allows retries while it is unread', async () => {
    expect(await countUploads(createInput(), () => {})).toBe(4);
  });
});

it('does not retry with a form of the form-data package', async () => {
  const form = new FormData();
  form.append('name', 'value');
  expect(await countUploads(form, () => text(form.pipe(new PassThrough())))).toBe(1);
});

it('does not retry with a stream that a progress listener had set flowing', async () => {
  const stream = createStream().on('data', () => {});
  expect(await countUploads(stream, () => text(stream.pipe(new PassThrough())))).toBe(1);
});

it('does not retry with a stream that was read in part before the call, and has as much buffered after it', async () => {
  const stream = new PassThrough();
  const readChunk = () => (stream.write('data'), stream.read());
  readChunk();
  expect(await countUploads(stream, readChunk)).toBe(1);
});

it('reports not-replayable, also for an idempotent Observable method', async () => {
  const { uploader, onGiveUp } = createUploader(text, { idempotent: true });
  await expect(lastValueFrom(uploader.uploadAsStream(createStream()))).rejects.toThrow('The operation failed');
  expect(onGiveUp.mock.calls).toMatchObject([[{ reason: 'not-replayable' }]]);
});

it('stops an outer policy from passing the consumed stream again', async () => {
  const [{ uploader, operation }, stream] = [createUploader(text), createStream()];
  const { giveUp } = await runCall(() => throwAfter(uploader.upload(stream)));
  expect(operation).toHaveBeenCalledTimes(1);
  expect(giveUp.reason).toBe('not-replayable');
});

it('retries with values that can be read again, and with an argument whose getter throws', async () => {
  const values = [Buffer.from('data'), new Blob(['data']), new Set([1]), new globalThis.FormData(), 'text', null];
  const throwingArgument = Object.defineProperty({}, 'body', { enumerable: true, get: () => JSON.parse('') });
  expect(await countUploads(values, () => [...(values[2] as any)])).toBe(4);
  expect(await countUploads(throwingArgument, () => {})).toBe(4);
});

it('retries with a client whose socket receives data during the attempt', async () => {
  const url = await listen(createServer((socket) => socket.on('error', () => {}).pipe(socket)));
  const socket = connect(Number(new URL(url).port), '127.0.0.1').on('data', () => {});
  addCleanup(() => socket.destroy());
  expect(await countUploads({ socket }, () => (socket.write('ping'), once(socket, 'data')))).toBe(4);
});

describe.each([
  ['Express', () => undefined],
  ['Fastify', () => new FastifyAdapter()],
])('a @Req() argument on %s', (_name, createAdapter) => {
  it('allows retries for a parsed body, and for a request without one', async () => {
    const [create, find] = [createFlakyOperation(2), createFlakyOperation(2)];
    @Controller()
    class Orders {
      @Post()
      @Retryable(createPolicy())
      async create(@Req() _request) {
        return create();
      }

      @Get()
      @Retryable(createPolicy())
      async find(@Req() _request) {
        return find();
      }
    }
    const module = await Test.createTestingModule({ controllers: [Orders] }).compile();
    const app = module.createNestApplication(createAdapter() as any, { logger: false });
    addCleanup(() => app.close());
    await app.listen(0, '127.0.0.1');
    const post = { method: 'POST', headers: { 'content-type': 'application/json' }, body: '{"id":1}' };
    for (const request of [post, {}]) expect(await (await fetch(await app.getUrl(), request)).text()).toBe('ok');
  });
});

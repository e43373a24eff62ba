import { once } from 'node:events';
import { createServer, type Socket } from 'node:net';
import { describe, expect, it } from '@jest/globals';
import mongoose from 'mongoose';
import { createClient } from 'redis';
import { RetryPolicy } from '../../../lib/index.js';
import { listenOnLoopback } from '../../support/fault-proxy.js';
import { getRejection } from '../../support/outcome.js';

/** Starts a server that closes the connection when `getResponse` returns `undefined` for a request. */
async function startMockServer(getResponse: (request: Buffer) => Buffer | string | undefined) {
  const sockets = new Set<Socket>();
  const server = createServer((socket) => {
    sockets.add(socket.on('error', () => {}));
    socket.on('data', (request: Buffer) => {
      const response = getResponse(request);
      if (response === undefined) socket.end();
      else socket.write(response);
    });
  });
  return {
    port: await listenOnLoopback(server),
    async [Symbol.asyncDispose]() {
      for (const socket of sockets) socket.destroy();
      await once(server.close(), 'close');
    },
  };
}

/** Runs `operation` with its error replaced by one that shows nothing. */
async function countAttempts(operation, options = {}) {
  let attemptCount = 0;
  const call = new RetryPolicy({ initialDelay: 1, maxAttempts: 2, ...options }).execute(async () => {
    attemptCount++;
    await operation().catch(() => Promise.reject(new Error('Could not save the order')));
  });
  await getRejection(call);
  return attemptCount;
}

function getRedisResponse(request: Buffer) {
  if (request.includes('lost')) return undefined;
  if (request.includes('rejected')) return '-READONLY This is a replica\r\n';
  return '+OK\r\n'.repeat(String(request).match(/^\*\d/gm)!.length);
}

describe('node-redis', () => {
  it.each<[string, (client) => Promise<unknown>, object, number]>([
    ['a lost INCR', (client) => client.incr('lost'), {}, 1],
    ['a lost transaction', (client) => client.multi().incr('lost').exec(), {}, 1],
    ['a lost pipeline with a write', (client) => client.multi().get('a').incr('lost').execAsPipeline(), {}, 1],
    ['a lost pipeline of reads', (client) => client.multi().get('lost').execAsPipeline(), {}, 2],
    ['a lost GET', (client) => client.get('lost'), {}, 2],
    ['a lost SET', (client) => client.set('lost', '1'), {}, 2],
    ['a rejected INCR', (client) => client.incr('rejected'), {}, 2],
    ['a lost INCR of an idempotent call', (client) => client.incr('lost'), { idempotent: true }, 2],
  ])('makes the expected number of attempts after %s', async (_, sendCommand, options, expected) => {
    await using server = await startMockServer(getRedisResponse);
    const socket = { host: '127.0.0.1', port: server.port };
    const client = await createClient({ socket, RESP: 2 })
      .on('error', () => {})
      .connect();
    using cleanup = new DisposableStack();
    cleanup.defer(() => client.destroy());
    expect(await countAttempts(() => sendCommand(client), options)).toBe(expected);
  });
});

const [OP_REPLY, OP_QUERY, OP_MSG] = [1, 2004, 2013];

/** Answers every command of the MongoDB wire protocol like `hello`, except those on the collection `orders`. */
function getMongoResponse(request: Buffer) {
  if (request.includes('orders')) return undefined;
  const isLegacy = request.readInt32LE(12) === OP_QUERY;
  const limits = { maxBsonObjectSize: 1e6, maxMessageSizeBytes: 1e7, maxWriteBatchSize: 1000 };
  const body = mongoose.mongo.BSON.serialize({
    ok: 1,
    ismaster: true,
    minWireVersion: 0,
    maxWireVersion: 25,
    ...limits,
  });
  const header = Buffer.alloc(isLegacy ? 36 : 21);
  header.writeInt32LE(header.length + body.length, 0);
  header.writeInt32LE(request.readInt32LE(4), 8);
  header.writeInt32LE(isLegacy ? OP_REPLY : OP_MSG, 12);
  if (isLegacy) header.writeInt32LE(1, 32);
  return Buffer.concat([header, body]);
}

describe('Mongoose', () => {
  it.each<[string, (model) => Promise<unknown>, number]>([
    ['create', (model) => model.create({ total: 1 }), 1],
    ['insertMany', (model) => model.insertMany([{ total: 1 }]), 1],
    ['bulkWrite', (model) => model.bulkWrite([{ insertOne: { document: { total: 1 } } }]), 1],
    ['updateOne', (model) => model.updateOne({}, { $inc: { total: 1 } }).exec(), 1],
    ['findOne', (model) => model.findOne().exec(), 2],
  ])('makes the expected number of attempts after a lost %s', async (_, sendCommand, expected) => {
    await using server = await startMockServer(getMongoResponse);
    const options = { autoCreate: false, autoIndex: false, retryReads: false };
    const connection = await mongoose.createConnection(`mongodb://127.0.0.1:${server.port}/shop`, options).asPromise();
    await using cleanup = new AsyncDisposableStack();
    cleanup.defer(() => connection.destroy());
    const model = connection.model('Order', new mongoose.Schema({ total: Number }));
    expect(await countAttempts(() => sendCommand(model))).toBe(expected);
  });
});

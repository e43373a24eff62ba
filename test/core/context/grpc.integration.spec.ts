import { expect, it } from '@jest/globals';
import grpc from '@grpc/grpc-js';
import { promisify } from 'node:util';
import { addCleanup, countAttempts, createRefusedError, throwAfter } from './support.js';

const PATH = '/test.Orders/Create';
const serialize = (value) => Buffer.from(value);

/** Starts a server whose one method responds as its request says. `call` uses a client that is not yet connected. */
async function startGrpcServer() {
  const server = new grpc.Server();
  const handleCall = ({ request }, respond) => {
    const metadata = new grpc.Metadata();
    if (request === 'throttle') metadata.set('grpc-retry-pushback-ms', '1');
    if (request === 'succeed') respond(null, 'done');
    else respond({ code: request === 'throttle' ? grpc.status.RESOURCE_EXHAUSTED : grpc.status.UNAVAILABLE, metadata });
  };
  server.register(PATH, handleCall as any, serialize, String, 'unary');
  const port = await promisify(server.bindAsync).call(server, '127.0.0.1:0', grpc.ServerCredentials.createInsecure());
  const options = { 'grpc.enable_http_proxy': 0 };
  const client: any = new grpc.Client(`127.0.0.1:${port}`, grpc.credentials.createInsecure(), options);
  addCleanup(() => (client.close(), server.forceShutdown()));
  const call = (request) => promisify(client.makeUnaryRequest).call(client, PATH, serialize, String, request);
  return { call, server };
}

const countConcurrently = (operation) => Promise.all([1, 2, 3].map(() => countAttempts(operation)));

it("attributes a client's first call to its attempt, and not to a concurrent one", async () => {
  const { call } = await startGrpcServer();
  let pendingCall;
  const counts = [
    countAttempts(() => throwAfter((pendingCall = call('succeed')))),
    countAttempts(() => throwAfter(pendingCall)),
  ];
  expect(await Promise.all(counts)).toEqual([1, 4]);
});

it('attributes calls on an open connection to their own attempts', async () => {
  const { call } = await startGrpcServer();
  await call('succeed');
  const counts = ['succeed', 'throttle', 'fail', 'throttle'].map((request) =>
    countAttempts(() => call(request).then(() => Promise.reject(createRefusedError()))),
  );
  expect(await Promise.all(counts)).toEqual([1, 4, 1, 4]);
});

it('does not repeat calls that waited for the connection of another attempt', async () => {
  const { call } = await startGrpcServer();
  expect(await countConcurrently(() => throwAfter(call('succeed')))).toEqual([1, 1, 1]);
});

it('does not repeat a call that waited for a connection which was opened outside any attempt', async () => {
  const { call } = await startGrpcServer();
  const [, attemptCount] = await Promise.all([call('succeed'), countAttempts(() => call('fail'))]);
  expect(attemptCount).toBe(1);
});

it('retries throttled calls that waited for the connection of another attempt', async () => {
  const { call } = await startGrpcServer();
  expect(await countConcurrently(() => call('throttle'))).toEqual([4, 4, 4]);
});

it('retries calls that got no connection', async () => {
  const { call, server } = await startGrpcServer();
  await promisify(server.tryShutdown).call(server);
  expect(await countConcurrently(() => call('succeed'))).toEqual([4, 4, 4]);
});

import { afterEach, beforeEach, expect, it, jest } from '@jest/globals';
import { Controller, Module, NotFoundException } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ClientProxyFactory, MessagePattern, RpcException, Transport } from '@nestjs/microservices';
import { defer, lastValueFrom } from 'rxjs';
import { backoffRetry } from '../../../lib/index.js';
import { neverSettle } from '../../support/failures.js';
import { startFaultProxy, unusedPort } from '../../support/fault-proxy.js';
import { useEvents } from '../../support/logs.js';
import { useFakeTimers } from '../../support/time.js';
import { advanceUntil, loadRecipe, advanceUntilSettled, startRecipeApplication } from './load-recipe.js';

const { Stock, StockPolicy } = await loadRecipe('a-clientproxy-call');
const handle = jest.fn<() => Promise<number>>();
const events = useEvents();
let port, service, proxy, client;

@Controller()
class StockController {
  @MessagePattern('stock.count')
  count() {
    return handle();
  }

  @MessagePattern('stock.reserve')
  reserve() {
    return handle();
  }
}

@Module({ controllers: [StockController] })
class StockModule {}

const getTcpOptions = (port) => ({ transport: Transport.TCP, options: { host: '127.0.0.1', port } }) as const;

async function connectStock(port) {
  client = ClientProxyFactory.create(getTcpOptions(port));
  return (await startRecipeApplication([Stock, StockPolicy], 'STOCK', client)).get(Stock);
}

async function call(method) {
  await service.listen();
  return advanceUntilSettled(lastValueFrom((await connectStock(proxy.port))[method]('apples')));
}

useFakeTimers();
beforeEach(async () => {
  handle.mockReset().mockResolvedValue(3);
  port = await unusedPort();
  service = await NestFactory.createMicroservice(StockModule, { ...getTcpOptions(port), logger: false });
  proxy = await startFaultProxy(port);
});
afterEach(async () => {
  await client.close();
  await proxy.close();
  await service.close();
});

it.each(['count', 'reserve'])('sends %s once when the service starts late', async (method) => {
  const reply = lastValueFrom((await connectStock(port))[method]('apples'));
  await advanceUntil(() => events('retry').length > 0);
  await service.listen();
  expect((await advanceUntilSettled(reply)).value).toBe(3);
  expect(handle).toHaveBeenCalledTimes(1);
});

const ambiguousFaults: [string, () => unknown][] = [
  ['a lost reply', () => proxy.once(/stock/, 'cut-after')],
  ['a hang', () => handle.mockImplementationOnce(neverSettle)],
  ['a crash', () => handle.mockRejectedValueOnce(new Error('boom'))],
  ['an HttpException', () => handle.mockRejectedValueOnce(new NotFoundException())],
];

it.each(ambiguousFaults)('retries the read after %s', async (_name, injectFault) => {
  injectFault();
  expect((await call('count')).value).toBe(3);
  expect(handle).toHaveBeenCalledTimes(2);
});

it.each(ambiguousFaults)('does not retry the write after %s', async (_name, injectFault) => {
  injectFault();
  expect((await call('reserve')).state).toBe('rejected');
  expect(handle).toHaveBeenCalledTimes(1);
});

it.each(['No such item', { status: 'error', message: 'No such item' }])(
  'rethrows the RpcException %j without a retry',
  async (rpcError) => {
    handle.mockRejectedValue(new RpcException(rpcError));
    expect((await call('count')).error).toEqual({ status: 'error', message: 'No such item' });
    expect(handle).toHaveBeenCalledTimes(1);
  },
);

it.each([
  ['without defer', (emit) => emit(), 1],
  ['in defer', defer, 4],
])('calls connect the expected number of times for an emit() %s', async (_name, wrap, connectCount) => {
  await connectStock(port);
  const connect = jest.spyOn(client, 'connect');
  await advanceUntilSettled(lastValueFrom(wrap(() => client.emit('sold', 'apples')).pipe(backoffRetry())));
  expect(connect).toHaveBeenCalledTimes(connectCount);
});

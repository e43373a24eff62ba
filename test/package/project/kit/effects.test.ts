// Requests are observed through Node's diagnostics channels, which must also work inside a test runner's sandbox.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { RetryPolicy } from 'nestjs-safe-retry';

declare const it: any, expect: any;

it.each([
  ['POST', 1],
  ['GET', 4],
])('sends a %s that fails with 500 %i times', async (method: string, expectedCount: number) => {
  let requestCount = 0;
  const server = createServer((_request, response) => {
    requestCount++;
    response.writeHead(500, { connection: 'close' }).end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const call = new RetryPolicy().execute(async () => {
    const response = await fetch(`http://127.0.0.1:${(server.address() as any).port}`, { method });
    if (!response.ok) throw new Error('The request failed');
  });
  await expect(call.finally(() => server.close())).rejects.toThrow('The request failed');
  expect(requestCount).toBe(expectedCount);
});

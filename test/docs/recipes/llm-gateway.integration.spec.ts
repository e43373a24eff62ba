import { afterEach, expect, it } from '@jest/globals';
import { Test } from '@nestjs/testing';
import { OpenAI } from 'openai';
import { getGiveUpInfo, RetryModule } from '../../../lib/index.js';
import { reply, startServer } from '../../http/support.js';
import { useFakeTimers } from '../../support/time.js';
import { waitUntil } from '../../support/wait-until.js';
import { advanceUntil, advanceUntilSettled, loadRecipe } from './load-recipe.js';

const { ChatController, ChatService } = await loadRecipe('an-llm-gateway-with-failover', 'docs/streams.md');
let app;

useFakeTimers();
afterEach(() => app.close());

const formatChunk = (delta) => `data: ${JSON.stringify({ choices: [{ delta }] })}\n\n`;

/** A provider's response: the role, then `tokens`, and then whatever `finish` does. */
const streamTokens =
  (tokens, finish: (response) => unknown = (response) => response.end('data: [DONE]\n\n')) =>
  (response) => {
    const chunks = [{ role: 'assistant' }, ...tokens.map((content) => ({ content }))].map(formatChunk);
    response.writeHead(200, { 'content-type': 'text/event-stream' }).write(chunks.join(''), () => finish(response));
  };

async function startGateway(...primarySteps) {
  const [primary, secondary] = [await startServer(...primarySteps), await startServer(streamTokens(['second']))];
  const createClient = ({ url }) => new OpenAI({ baseURL: url, apiKey: 'dummy', maxRetries: 0 });
  const module = await Test.createTestingModule({
    imports: [RetryModule.forRoot()],
    controllers: [ChatController],
    providers: [
      ChatService,
      { provide: 'PROVIDERS', useValue: { primary: createClient(primary), secondary: createClient(secondary) } },
    ],
  }).compile();
  app = module.createNestApplication({ logger: false, forceCloseConnections: true });
  await app.listen(0, '127.0.0.1');
  return { primary, secondary };
}

async function readAnswer(onToken = () => {}) {
  const tokens: string[] = [];
  const read = async () => {
    for await (const token of app.get(ChatService).streamAnswer('Hello')) {
      tokens.push(token);
      onToken();
    }
  };
  return { tokens, ...(await advanceUntilSettled(read())) };
}

it('retries a 429 before the first token, after its delay', async () => {
  const { primary } = await startGateway(reply(429, { 'retry-after': '5' }), streamTokens(['a', 'b']));
  const { tokens, at } = await readAnswer();
  expect([tokens, primary.requests.length]).toEqual([['a', 'b'], 2]);
  expect(at).toBeGreaterThanOrEqual(5000);
});

it('uses the secondary provider if the primary gives no token', async () => {
  const { primary } = await startGateway(streamTokens([], (response) => response.socket.destroy()));
  expect([(await readAnswer()).tokens, primary.requests.length]).toEqual([['second'], 3]);
});

it('fails, and repeats no token, if the connection is cut after the first token', async () => {
  let upstream;
  const { primary, secondary } = await startGateway(streamTokens(['a'], (response) => (upstream = response)));
  const { tokens, error } = await readAnswer(() => upstream.socket.destroy());
  expect([tokens, getGiveUpInfo(error)?.reason]).toEqual([['a'], 'already-emitted']);
  expect([primary.requests.length, secondary.requests.length]).toEqual([1, 0]);
});

it('times out a stalled stream, and closes its connection', async () => {
  let upstream;
  await startGateway(streamTokens(['a'], (response) => (upstream = response)));
  expect(await readAnswer()).toMatchObject({ tokens: ['a'], error: { limit: 'idleTimeout' } });
  await advanceUntil(() => upstream.destroyed);
});

it('closes the upstream connection when the browser disconnects, without waiting for any timer', async () => {
  let upstream;
  await startGateway(streamTokens(['a'], (response) => (upstream = response)));
  const reader = (await fetch(`${await app.getUrl()}/chat?prompt=Hello`)).body!.getReader();
  let text = '';
  while (!text.includes('data: a')) text += Buffer.from((await reader.read()).value).toString();
  expect(upstream.destroyed).toBe(false);
  await reader.cancel();
  await waitUntil(() => upstream.destroyed);
});

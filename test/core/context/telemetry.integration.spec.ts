import { describe, expect, it } from '@jest/globals';
import { OTLPTraceExporter } from '@opentelemetry/exporter-trace-otlp-http';
import { BatchSpanProcessor, SimpleSpanProcessor, TracerProvider } from '@opentelemetry/sdk-trace';
import { waitUntil } from '../../support/wait-until.js';
import { addCleanup, countAttempts, sendWithFetch, startStatusServer, throwAfter } from './support.js';

describe.each([
  ['simple', (exporter) => new SimpleSpanProcessor({ exporter })],
  ['batch', (exporter) => new BatchSpanProcessor({ exporter, scheduledDelayMillis: 1 })],
])('with the OTLP exporter in %s mode', (_mode, createProcessor) => {
  it.each([
    ['an error without a request', 200, undefined, 4],
    ['an error while the collector responds with 404', 404, undefined, 4],
    ['GET 404', 200, ['/404', 'GET'], 1],
    ['POST 500', 200, ['/500', 'POST'], 1],
  ])('makes the usual number of attempts after %s', async (_title, collectorStatus, request, expectedCount) => {
    const [api, collector] = [await startStatusServer(), await startStatusServer()];
    const exporter = new OTLPTraceExporter({ url: `${collector.url}/${collectorStatus}` });
    const provider = new TracerProvider({ spanProcessors: [createProcessor(exporter)] });
    addCleanup(() => provider.shutdown());
    const operation = async ({ number }) => {
      if (request) await sendWithFetch(api.url + request[0], request[1]);
      provider.getTracer('test').startSpan('step').end();
      await waitUntil(() => collector.requests.length === number);
      await throwAfter(exporter.forceFlush());
    };
    expect(await countAttempts(operation)).toBe(expectedCount);
    expect(collector.requests).toHaveLength(expectedCount);
  });
});

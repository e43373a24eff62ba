import { describe, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { graphql } from 'graphql';
import { RequestTimeout } from '../../../lib/server/index.js';
import { getRemainingTime } from './calls.js';
import { defineDeadlineTests } from './deadline-table.js';
import { OptionalTimeout, startDeadlineServer, TRANSPORTS } from './endpoints.js';

// Its CommonJS dependencies require graphql, which jest allows only after that ES module has been evaluated.
const { AbstractGraphQLDriver, GraphQLModule, Query, ResolveField, Resolver } = await import('@nestjs/graphql');

/** Executes the `query` parameter with `req` in the context, as the Apollo and Mercurius drivers do. */
@Injectable()
class TestDriver extends AbstractGraphQLDriver {
  async start({ schema }) {
    const { httpAdapter } = this.httpAdapterHost;
    httpAdapter.all('/graphql', async (req, response) => {
      const { data, errors } = await graphql({ schema, source: req.query.query, contextValue: { req } });
      const status = errors ? ((errors[0]!.originalError as any)?.status ?? 500) : 200;
      response.status(status).send(typeof data?.run === 'string' ? data.run : JSON.stringify(data));
      return response;
    });
  }
  async stop() {}
}

function startGraphqlServer(Adapter, options, typeDefs, providers) {
  const imports = [GraphQLModule.forRoot({ driver: TestDriver, typeDefs, fieldResolverEnhancers: ['guards'] })];
  return startDeadlineServer(Adapter, options, { imports, providers }, (app) => app.setGlobalPrefix('api'));
}
const getPath = (query) => `/graphql?query=${encodeURIComponent(query)}`;

describe.each(TRANSPORTS)('request deadlines of a GraphQL resolver on %s', (_, Adapter) => {
  defineDeadlineTests(async (handle, { options, classTimeout, methodTimeout, providers = [] }) => {
    @Resolver()
    @OptionalTimeout(classTimeout)
    class TestResolver {
      @Query('run') @OptionalTimeout(methodTimeout) run() {
        return handle();
      }
    }
    const server = await startGraphqlServer(Adapter, options, 'type Query { run: String }', [
      TestResolver,
      ...providers,
    ]);
    return { ...server, call: (init) => server.send(getPath('{ run }'), init) };
  });

  it.each([
    ['{ short { remainingTime } }', 1000],
    ['{ short { remainingTime } long { remainingTime } }', 30_000],
    ['{ long { remainingTime } short { remainingTime } }', 30_000],
  ])('gives the fields of %s the longest timeout of its root fields', async (query, expected) => {
    @Resolver('Item')
    class ItemResolver {
      @Query('short') @RequestTimeout('1s') getShort() {
        return {};
      }
      @Query('long') @RequestTimeout('30s') getLong() {
        return {};
      }
      @ResolveField('remainingTime') getRemainingTime() {
        return getRemainingTime();
      }
    }
    const typeDefs = 'type Item { remainingTime: String } type Query { short: Item, long: Item }';
    const { send } = await startGraphqlServer(Adapter, { timeout: '10s' }, typeDefs, [ItemResolver]);
    const { body } = await send(getPath(query)).response;
    expect(JSON.parse(body).short.remainingTime).toBe(String(expected));
  });
});

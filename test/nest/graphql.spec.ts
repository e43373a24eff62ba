import { afterEach, describe, expect, it, jest } from '@jest/globals';
import { graphql } from 'graphql';
import { Logger } from '@nestjs/common';
import { APP_FILTER } from '@nestjs/core';
import { Test } from '@nestjs/testing';
import { RetryExceptionFilter, RetryModule } from '../../lib/index.js';

async function executeQuery(source, providers: any[] = []): Promise<any> {
  // Imported late: a dependency of @nestjs/graphql calls require('graphql'), which jest allows only once that is loaded.
  const { createGraphQLModule, GraphQLSchemaHost, ProductResolver } = await import('./graphql.fixture.js');
  const module = await Test.createTestingModule({
    imports: [RetryModule.forRoot({ defaults: { initialDelay: 0 } }), createGraphQLModule()],
    providers: [ProductResolver, ...providers],
  }).compile();
  const app = await module.createNestApplication({ logger: false }).init();
  try {
    return JSON.parse(
      JSON.stringify(await graphql({ schema: app.get(GraphQLSchemaHost).schema, source, contextValue: {} })),
    );
  } finally {
    await app.close();
  }
}

afterEach(() => {
  jest.restoreAllMocks();
});

describe('@RetrySignal() in a GraphQL resolver', () => {
  it.each(['retryableBelow', 'retryableAbove', 'withParent'])("gets the attempt's signal in %s", async (field) => {
    expect(await executeQuery(`{ product { ${field} } }`)).toEqual({
      data: { product: { [field]: 'AbortSignal in attempt 2' } },
    });
  });

  it('gets the signal in the position where Nest passes the arguments of a query', async () => {
    expect(await executeQuery('{ withUndecoratedRoot }')).toEqual({
      data: { withUndecoratedRoot: 'AbortSignal in attempt 2' },
    });
  });
});

describe('RetryExceptionFilter in a GraphQL resolver', () => {
  it.each([
    ['rejected', { code: 'SERVICE_UNAVAILABLE', status: 503 }],
    ['timedOut', { code: 'GATEWAY_TIMEOUT', status: 504 }],
  ])('reports %s as %j, and logs no stack', async (field, extensions) => {
    const logError = jest.spyOn(Logger.prototype, 'error');
    const { errors } = await executeQuery(`{ ${field} }`, [{ provide: APP_FILTER, useClass: RetryExceptionFilter }]);
    expect(errors).toMatchObject([{ path: [field], extensions }]);
    expect(logError).not.toHaveBeenCalled();
    await executeQuery(`{ ${field} }`);
    expect(logError).toHaveBeenCalledTimes(1);
  });
});

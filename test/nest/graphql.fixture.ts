import {
  AbstractGraphQLDriver,
  Field,
  GraphQLModule,
  ObjectType,
  Parent,
  Query,
  ResolveField,
  Resolver,
} from '@nestjs/graphql';
import { CallRejectedError, Retryable, RetrySignal, RetryTimeoutError } from '../../lib/index.js';

/** Builds the schema and its resolvers as any driver does, but starts no server. */
class InProcessDriver extends AbstractGraphQLDriver {
  async start() {}
  async stop() {}
}

@ObjectType()
class Product {
  @Field(() => String) id!: string;
}

@Resolver(() => Product)
export class ProductResolver {
  private attemptCount = 0;

  private describeSignal(signal) {
    if (++this.attemptCount === 1) throw new Error('Attempt 1 failed');
    return `${signal.constructor.name} in attempt ${this.attemptCount}`;
  }

  @Query(() => Product) product() {
    return { id: 'p1' };
  }

  @ResolveField(() => String)
  @Retryable()
  async retryableBelow(@RetrySignal() signal: AbortSignal) {
    return this.describeSignal(signal);
  }

  @Retryable()
  @ResolveField(() => String)
  async retryableAbove(@RetrySignal() signal: AbortSignal) {
    return this.describeSignal(signal);
  }

  @ResolveField(() => String)
  @Retryable()
  async withParent(@Parent() _product: Product, @RetrySignal() signal: AbortSignal) {
    return this.describeSignal(signal);
  }

  @Query(() => String)
  @Retryable()
  async withUndecoratedRoot(_root, @RetrySignal() signal: AbortSignal) {
    return this.describeSignal(signal);
  }

  @Query(() => String) rejected() {
    throw new CallRejectedError('mail', 'circuit-open', 2100);
  }

  @Query(() => String) timedOut() {
    throw new RetryTimeoutError('mail', 'attemptTimeout');
  }
}

export const createGraphQLModule = () => GraphQLModule.forRoot({ driver: InProcessDriver, autoSchemaFile: true });
export { GraphQLSchemaHost } from '@nestjs/graphql';

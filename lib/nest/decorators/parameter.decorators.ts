import type { Attempt } from '../../core/execution/attempt.js';
import { RetryConfigError } from '../../core/errors.js';
import { validateSignal } from '../../core/options/signal-option.js';
import { formatMethodName } from './class-annotations.js';

const SIGNAL = Symbol.for('nestjs-safe-retry/signal-parameter');
const ATTEMPT = Symbol.for('nestjs-safe-retry/attempt-parameter');

/**
 * The metadata of GraphQL, microservice and WebSocket handlers. If such a handler has none of Nest's parameter
 * decorators, Nest passes the transport's own arguments by position, so the `@RetrySignal()` parameter may get one.
 */
const TRANSPORT_HANDLER_KEYS = [
  'graphql:resolver_type',
  'graphql:resolve_property',
  'graphql:resolve_reference',
  'microservices:pattern',
  'websockets:message_mapping',
];

function markParameter(marker: symbol, name: string): ParameterDecorator {
  return (target, method, index) => {
    if (typeof index !== 'number') throw new RetryConfigError(`${name} is for a parameter of a method.`);
    if (method === undefined)
      throw new RetryConfigError(`${name} is for a parameter of a method, not of a constructor.`);
    Reflect.defineMetadata(marker, index, target, method);
  };
}

/** The method gets each attempt's own signal here. A caller passes a signal here to cancel the call. */
export function RetrySignal(): ParameterDecorator {
  return markParameter(SIGNAL, '@RetrySignal()');
}

/** The method gets the current `Attempt` here. */
export function CurrentAttempt(): ParameterDecorator {
  return markParameter(ATTEMPT, '@CurrentAttempt()');
}

/** The parameters of one method that the library fills in. */
export class RetryParameters {
  private readonly signalIndex: number | undefined;
  private readonly attemptIndex: number | undefined;
  private readonly signalLabel: string;

  constructor(
    private readonly target: object,
    private readonly method: string | symbol,
  ) {
    this.signalIndex = Reflect.getOwnMetadata(SIGNAL, target, method) as number | undefined;
    this.attemptIndex = Reflect.getOwnMetadata(ATTEMPT, target, method) as number | undefined;
    this.signalLabel = `${formatMethodName(target, method)}: argument ${(this.signalIndex ?? 0) + 1}, the @RetrySignal() parameter,`;
  }

  getCallerSignal(args: unknown[]): AbortSignal | undefined {
    if (this.signalIndex === undefined) return undefined;
    try {
      return validateSignal(args[this.signalIndex], this.signalLabel);
    } catch (error) {
      if (this.isTransportHandler) return undefined;
      throw error;
    }
  }

  /** Read at call time, because the transport's decorator may be applied after `@Retryable()`. */
  private get isTransportHandler(): boolean {
    const handler = Reflect.get(this.target, this.method) as object;
    return TRANSPORT_HANDLER_KEYS.some((key) => Reflect.hasMetadata(key, handler));
  }

  fillArguments(args: unknown[], attempt: Attempt): unknown[] {
    if (this.signalIndex === undefined && this.attemptIndex === undefined) return args;
    const filled = args.slice();
    if (this.signalIndex !== undefined) filled[this.signalIndex] = attempt.signal;
    if (this.attemptIndex !== undefined) filled[this.attemptIndex] = attempt;
    return filled;
  }
}

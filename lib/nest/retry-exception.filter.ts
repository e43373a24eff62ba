import { type ArgumentsHost, Catch, HttpException, HttpStatus } from '@nestjs/common';
import { BaseExceptionFilter } from '@nestjs/core';
import { type Observable, throwError } from 'rxjs';
import { CallRejectedError, RetryTimeoutError } from '../core/errors.js';
import { IDEMPOTENT_METHODS } from '../core/context/observed-request.js';

type RetryError = CallRejectedError | RetryTimeoutError;

/**
 * Keeps the message with which Nest reports a failed message handler. Callers recognise it as a failure that may have
 * had an effect, and read any other message as a deliberate `RpcException`.
 */
function createMessagePayload({ status, message }: RetryError): object {
  return { status: 'error', message: 'Internal server error', details: { statusCode: status, message } };
}

/**
 * Answers `CallRejectedError` with 503 and `RetryTimeoutError` with 504, and logs no stack for them. It serves HTTP,
 * GraphQL, microservice and WebSocket handlers. Register it with `APP_FILTER`, or pass the class to `@UseFilters()`.
 */
@Catch(CallRejectedError, RetryTimeoutError)
export class RetryExceptionFilter extends BaseExceptionFilter {
  override catch(error: RetryError, host: ArgumentsHost): Observable<never> | undefined {
    switch (host.getType<string>()) {
      case 'http':
        this.sendHttpResponse(error, host);
        return undefined;
      case 'rpc':
        return throwError(() => createMessagePayload(error));
      case 'ws':
        host.switchToWs().getClient<Partial<NodeJS.EventEmitter>>().emit?.('exception', createMessagePayload(error));
        return undefined;
      case 'graphql':
        // graphql-js copies `extensions` from the thrown error into the response.
        throw Object.assign(new Error(error.message, { cause: error }), {
          extensions: { code: HttpStatus[error.status], status: error.status },
        });
      default:
        throw error;
    }
  }

  private sendHttpResponse(error: RetryError, host: ArgumentsHost): void {
    const adapter = this.applicationRef ?? this.httpAdapterHost!.httpAdapter;
    const [request, response] = host.getArgs<[{ method?: string }, unknown]>();
    const retryAfterMs = error instanceof CallRejectedError ? error.retryAfter : undefined;
    // A 503 with Retry-After tells the client that nothing was applied, but the handler may have done part of its work.
    if (retryAfterMs && IDEMPOTENT_METHODS.has(request.method) && !adapter.isHeadersSent(response)) {
      adapter.setHeader(response, 'Retry-After', String(Math.ceil(retryAfterMs / 1000)));
    }
    super.catch(new HttpException(error.message, error.status), host);
  }
}

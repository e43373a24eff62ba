import { annotateFailure } from '../../classification/mark-failure.js';

const STATUS_BY_CODE = { IDEMPOTENCY_KEY_INVALID: 400, IDEMPOTENCY_KEY_REUSED: 422 } as const;

/**
 * A request's idempotency key is invalid (400), or was used with a different payload (422). It has the shape of the
 * `http-errors` package, so Nest's default exception filter responds with its status and message.
 */
export class IdempotencyError extends Error {
  override readonly name = 'IdempotencyError';
  readonly status: 400 | 422;
  readonly statusCode: 400 | 422;
  readonly expose = true;

  constructor(
    readonly code: 'IDEMPOTENCY_KEY_INVALID' | 'IDEMPOTENCY_KEY_REUSED',
    message: string,
  ) {
    super(message);
    this.status = this.statusCode = STATUS_BY_CODE[code];
    annotateFailure(this, 'permanent');
  }
}

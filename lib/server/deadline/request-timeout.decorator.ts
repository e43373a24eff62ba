import { type CustomDecorator, SetMetadata } from '@nestjs/common';
import { parseField } from '../../core/options/parse-fields.js';
import type { Duration } from '../../core/options/retry-options.js';
import { timeoutSchema } from '../../core/options/schemas.js';

export const TIMEOUT_METADATA = 'nestjs-safe-retry/request-timeout';

/**
 * Replaces the `timeout` of `RequestDeadlineModule` for a route, a controller or a resolver. `timeout` is in ms or
 * text, and `Infinity` means no timeout.
 */
export function RequestTimeout(timeout: Duration): CustomDecorator {
  return SetMetadata(TIMEOUT_METADATA, parseField(timeoutSchema, timeout, '@RequestTimeout()', 'timeout'));
}

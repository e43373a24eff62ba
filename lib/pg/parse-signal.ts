import { validateSignal } from '../core/options/signal-option.js';

export function parseSignal(input: unknown, errorPrefix: string): AbortSignal {
  return validateSignal(input, `${errorPrefix}: signal`)!;
}

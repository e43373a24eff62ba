import type { RetryOptions } from './retry-options.js';

type Preset = Readonly<
  Pick<RetryOptions, 'maxAttempts' | 'initialDelay' | 'maxDelay' | 'maxRetryAfter' | 'totalTimeout'>
>;

/** Plain option objects: use one as it is, or spread it and override. */
export const RetryPresets: {
  /** A person is waiting: 3 attempts, with at most 450 ms of backoff, all within 10 s. */
  readonly interactive: Preset;
  /** Nobody is waiting: 8 attempts over about 2 minutes, and hints of up to 5 minutes are obeyed. */
  readonly background: Preset;
  /** The database may take a minute to come up: tries every few seconds, for 90 s. */
  readonly startup: Preset;
} = {
  interactive: Object.freeze({
    maxAttempts: 3,
    initialDelay: 100,
    maxDelay: '1s',
    maxRetryAfter: '2s',
    totalTimeout: '10s',
  }),
  background: Object.freeze({ maxAttempts: 8, initialDelay: '1s', maxDelay: '1m', maxRetryAfter: '5m' }),
  startup: Object.freeze({ maxAttempts: Infinity, initialDelay: 250, maxDelay: '5s', totalTimeout: '90s' }),
};

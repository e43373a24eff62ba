import { createFallbackResult, type Classifier } from '../classifier.js';
import { getTextEvidence } from '../error-text.js';
import { getProperty } from '../../util/properties.js';

const RETRY_FLAGS = ['retryable', 'retriable', 'isRetryable'];

/** The general rules, for an error of any client and for a wrapper that kept only the original message. */
export const classifyUnrecognizedError: Classifier = (input) => {
  const evidence = getTextEvidence(input);
  // The cause of a pool timeout is the pool's own `TimeoutError`, which alone would be `ambiguous`.
  if (evidence === 'pool-timeout') return 'transient';
  if (evidence) return createFallbackResult(evidence === 'connect-failure' ? 'transient' : 'ambiguous');
  if (/Partial(Failure|Write|Success)/.test(input.name)) return 'ambiguous';
  // Only `false` is used: `true` does not say that nothing was applied.
  const forbidsRetry = RETRY_FLAGS.some((flag) => getProperty(input.error, flag) === false);
  return forbidsRetry ? createFallbackResult('permanent') : undefined;
};

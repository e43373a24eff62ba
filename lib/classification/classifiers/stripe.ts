import { createKindLookup, createFallbackResult, type Classifier } from '../classifier.js';
import { asString } from '../../util/properties.js';

const getKindByCode = createKindLookup({
  throttled: ['rate_limit', 'lock_timeout'],
  ambiguous: ['idempotency_key_in_use'],
});

const getKindByType = createKindLookup({
  throttled: ['StripeRateLimitError'],
  permanent: ['StripeCardError', 'StripeSignatureVerificationError'],
});

/** Stripe's errors show no method, and each call gets a new idempotency key: a repeat after a 5xx could charge twice. */
export const classifyStripeError: Classifier = ({ properties, code, http }) => {
  const type = asString(properties.type);
  if (!type.startsWith('Stripe')) return undefined;
  const kind = getKindByCode(code) ?? getKindByType(type);
  if (kind === 'throttled' && http?.headers?.get('stripe-should-retry')?.toLowerCase() === 'false') return 'permanent';
  if (kind) return kind;
  if (type === 'StripeConnectionError') return createFallbackResult('ambiguous');
  if (!http) return type === 'StripeAPIError' || type === 'StripeUnknownError' ? 'ambiguous' : 'permanent';
  if (http.status === 402) return 'permanent';
  return http.status >= 500 || http.status === 424 ? 'ambiguous' : undefined;
};

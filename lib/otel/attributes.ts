import type { Attributes } from '@opentelemetry/api';
import type { RetryEvent } from '../core/events.js';
import type { Measurement } from '../core/runtime/call-observer.js';
import { getFailureDetails } from '../nest/logging/failure-details.js';

const MAX_POLICY_NAMES = 500;
/** OpenTelemetry's conventional value for anything outside the known set. */
const OTHER = '_OTHER';

/** Creates the attributes of metrics. Each has a fixed set of values, except the policy name, which has a limit. */
export class AttributeFactory {
  private readonly policyNames = new Set<string>();

  limitPolicyName(name: string): string {
    if (this.policyNames.size < MAX_POLICY_NAMES) this.policyNames.add(name);
    return this.policyNames.has(name) ? name : OTHER;
  }

  createForMeasurement({ policyName, outcome, retried, failureKind }: Measurement): Attributes {
    const attributes = {
      'retry.policy': this.limitPolicyName(policyName),
      'retry.outcome': outcome,
      'retry.retried': retried,
    };
    return failureKind ? { ...attributes, 'error.type': failureKind } : attributes;
  }

  createForEvent(event: RetryEvent): Attributes {
    switch (event.type) {
      case 'retry':
        return { 'retry.policy': this.limitPolicyName(event.policy), 'error.type': event.kind };
      case 'hedge':
        return { 'retry.policy': this.limitPolicyName(event.policy) };
      case 'give-up':
        return {
          'retry.policy': this.limitPolicyName(event.policy),
          'error.type': event.kind,
          'retry.reason': event.reason,
        };
      case 'refusal':
        return { 'retry.policy': this.limitPolicyName(event.policy), 'retry.reason': event.reason };
      case 'breaker':
        return { 'retry.policy': this.limitPolicyName(event.policy), 'retry.breaker.state': event.state };
      case 'directive':
        // Omits the policy, which is free text from an operator and could exhaust `MAX_POLICY_NAMES`.
        return { 'retry.directive.action': event.action, 'retry.directive.source': event.source };
      case 'shed':
        return { 'retry.priority': event.priority, 'retry.shed.cause': event.cause };
      case 'fault':
        return { 'retry.policy': this.limitPolicyName(event.policy), 'retry.fault.source': event.source };
    }
  }
}

/** Returns the additional attributes of a span event. These have too many values for a metric. */
export function getSpanAttributes(event: RetryEvent): Attributes {
  if (event.type !== 'retry' && event.type !== 'give-up') return {};
  const { limit, refusal, status, code } = getFailureDetails(event.error, event);
  const details = {
    'retry.attempt': event.type === 'retry' ? event.attempt : event.attempts,
    'retry.wait.duration': event.type === 'retry' ? event.delay / 1000 : undefined,
    'retry.failure.code': limit ?? refusal ?? code,
    'http.response.status_code': status,
  };
  return Object.fromEntries(Object.entries(details).filter(([, value]) => value !== undefined));
}

import './nest/connect-engine.js';

export { classifyFailure } from './classification/classify-failure.js';
export type { Failure, FailureKind } from './classification/failure.js';
export { markFailure } from './classification/mark-failure.js';
export { runDetached } from './core/context/scope.js';
export { Attempt } from './core/execution/attempt.js';
export type { Directive } from './core/directives/directive.js';
export { CallRejectedError, RetryConfigError, RetryResultError, RetryTimeoutError } from './core/errors.js';
export type { BreakerState, GiveUpEvent, HedgeEvent, RetryAttemptEvent, RetryEvent } from './core/events.js';
export { getGiveUpInfo, type GiveUpInfo } from './core/retry/give-up-registry.js';
export { RetryPresets } from './core/options/presets.js';
export type {
  CallSiteOptions,
  Duration,
  FailureContext,
  FailureMatcher,
  Priority,
  RateLimitOptions,
  RetryDefaults,
  RetryOptions,
} from './core/options/retry-options.js';
export type { GiveUpReason, RefusalReason } from './core/reasons.js';
export { type CallOptions, RetryPolicy } from './core/policy/retry-policy.js';
export type { PartitionStats, PolicyStats } from './core/policy/stats.js';
export { CurrentAttempt, RetrySignal } from './nest/decorators/parameter.decorators.js';
export { NoRetry } from './nest/decorators/no-retry.decorator.js';
export { getRetryPolicyToken, InjectRetryPolicy } from './nest/policy-token.js';
export { RetryExceptionFilter } from './nest/retry-exception.filter.js';
export { Periodic, type PeriodicOptions } from './nest/decorators/periodic.decorator.js';
export { type ActiveDirective, RetryControl } from './nest/retry-control.js';
export type {
  RetryFeatureAsyncOptions,
  RetryFeatureOptions,
  RetryFeatureOptionsFactory,
  RetryModuleAsyncOptions,
  RetryModuleOptions,
  RetryOptionsFactory,
} from './nest/retry-module.options.js';
export type { RetryableOptions } from './nest/method-policy-binding.js';
export { RetryModule } from './nest/retry.module.js';
export { RetryService } from './nest/retry.service.js';
export { Retryable } from './nest/decorators/retryable.decorator.js';
export { jitteredInterval } from './periodic/jittered-interval.js';
export type { Spread } from './periodic/ticker.js';
export { backoffRetry } from './nest/operator/backoff-retry.js';

import { getGlobalState } from '../util/global-state.js';
import { RetryPolicy } from '../core/policy/retry-policy.js';
import { defaultServices } from '../core/runtime/runtime-services.js';
import { followVirtualTime } from '../rxjs/virtual-time-clock.js';
import { standaloneRuntime } from '../core/runtime/runtime.js';
import { EventLogger } from './logging/event-logger.js';
import { injectApplication } from './inject-application.js';

// The core does not import Nest or RxJS, so this file binds `RetryPolicy` providers, logs the calls of standalone
// policies, and lets marble tests control time.
injectApplication(RetryPolicy.prototype);
getGlobalState('standalone-logger', () => standaloneRuntime.subscribe(new EventLogger().log));
getGlobalState('virtual-time-clock', () => (defaultServices.clock = followVirtualTime(defaultServices.clock)));

import { DRIVER_LISTENERS } from './driver-observer.js';
import { HTTP_LISTENERS } from './http-observer.js';
import { observerSubscription } from './observer-subscription.js';

observerSubscription.register({ ...HTTP_LISTENERS, ...DRIVER_LISTENERS });

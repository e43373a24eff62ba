export { deferredRecipients } from './deferred-recipients.js';
export { trackDelivery } from './track-delivery.js';

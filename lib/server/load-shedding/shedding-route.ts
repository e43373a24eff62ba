import type { Priority } from '../../core/options/retry-options.js';
import { createRouteCache, getRouteMetadata, isEventStream } from '../routes.js';
import { SHEDDING_METADATA, type SheddingMetadata } from './priority.decorators.js';

export interface SheddingRoute {
  readonly priority: Priority;
  readonly neverShed: boolean;
  readonly isEventStream: boolean;
}

export const getSheddingRoute = createRouteCache((context): SheddingRoute => {
  const metadata = getRouteMetadata<SheddingMetadata>(context, SHEDDING_METADATA) ?? 'normal';
  return {
    priority: metadata === 'never' ? 'critical' : metadata,
    neverShed: metadata === 'never',
    isEventStream: isEventStream(context),
  };
});

import { type CustomDecorator, SetMetadata } from '@nestjs/common';
import { parseField } from '../../core/options/parse-fields.js';
import type { Priority as Level } from '../../core/options/retry-options.js';
import { prioritySchema } from '../../core/options/schemas.js';

/** One key for both decorators, so that either on a method overrides either on its controller. */
export const SHEDDING_METADATA = 'nestjs-safe-retry/shedding';
export type SheddingMetadata = Level | 'never';

/** The priority of a route, or of all routes of a controller. Without it a route is `'normal'`. */
export function Priority(level: Level): CustomDecorator {
  return SetMetadata(SHEDDING_METADATA, parseField(prioritySchema, level, '@Priority()', 'level'));
}

/** Marks a route or controller that is never shed, regardless of the load, the tags and `decide`. */
export function NeverShed(): CustomDecorator {
  return SetMetadata(SHEDDING_METADATA, 'never');
}

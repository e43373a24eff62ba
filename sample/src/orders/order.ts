import * as v from 'valibot';
import type { Delivery } from '../mail/mail.js';

const email = v.pipe(v.string(), v.trim(), v.toLowerCase(), v.email());

export const orderSchema = v.object({
  sku: v.pipe(v.string(), v.trim(), v.toLowerCase(), v.slug()),
  quantity: v.optional(
    v.pipe(v.union([v.number(), v.string()]), v.toNumber(), v.integer(), v.minValue(1), v.maxValue(10_000)),
    1,
  ),
  emails: v.pipe(v.array(email), v.minLength(1), v.maxLength(50)),
});

export type Order = v.InferOutput<typeof orderSchema>;

export interface PlacedOrder {
  readonly id: string;
  /** Absent if an earlier request placed this order. */
  readonly confirmation?: Record<string, Delivery>;
}

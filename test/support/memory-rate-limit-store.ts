import { Gcra, getLoadMs } from '../../lib/core/limiters/rate-limit/gcra.js';

/** Runs reservation requests for one key on the library's `Gcra`. The contract test compares it with the Redis script. */
export function createMemoryReserver() {
  let gcra: Gcra | undefined;
  let usageMs = 0;
  let updatedAt = -Infinity;
  return ({ rates, adjustments, permits, horizonMs, usageWindowMs }, now) => {
    gcra ??= new Gcra(rates);
    gcra.charge(adjustments, now);
    usageMs *= Math.exp((updatedAt - now) / usageWindowMs);
    updatedAt = now;
    const delaysMs: number[] = [];
    for (const costs of permits) {
      const delayMs = gcra.getDelay(now);
      if (delayMs > horizonMs) break;
      gcra.charge(costs, now + delayMs);
      usageMs += getLoadMs(rates, costs);
      delaysMs.push(delayMs);
    }
    return { delaysMs, nextDelayMs: gcra.getDelay(now), usageMs };
  };
}

import { createEnumSchema, MAX_TIMER_MS } from '../core/options/schemas.js';
import type { Timer } from '../core/runtime/clock.js';
import { getRandomBetween, type TimeAndRandomness } from '../core/runtime/runtime-services.js';

/**
 * The jitter mode of periodic work.
 * - `slot`: once in each period, at a random time within it.
 * - `wait`: after 0.5 to 1.5 times the period, each time.
 * - `phase`: at one random offset, and then exactly every period.
 */
export type Spread = 'slot' | 'wait' | 'phase';

export const spreadSchema = createEnumSchema<Spread>('slot', 'wait', 'phase');

/** Schedules periodic work on the monotonic clock, so a change of the system time has no effect. */
export class Ticker {
  private timer: Timer | undefined;
  private startedAt = 0;
  /** Milliseconds after `startedAt`. */
  private dueTime = 0;

  constructor(
    private readonly services: TimeAndRandomness,
    private readonly period: number,
    private readonly spread: Spread,
    private readonly onTick: () => void,
  ) {}

  /** Only the first call has an effect. */
  start(): void {
    if (this.timer) return;
    this.startedAt = this.services.clock.now();
    this.dueTime =
      this.spread === 'wait' ? this.computeNextDueTime(0) : getRandomBetween(this.services, 0, this.period);
    this.scheduleTimer(0);
  }

  stop(): void {
    if (this.timer) this.services.clock.clearTimer(this.timer);
  }

  private get elapsedMs(): number {
    return this.services.clock.now() - this.startedAt;
  }

  private scheduleTimer(now: number): void {
    const delayMs = Math.max(0, Math.floor(this.dueTime - now));
    const callback = delayMs > MAX_TIMER_MS ? () => this.scheduleTimer(this.elapsedMs) : () => this.handleTick();
    this.timer = this.services.clock.setTimer(Math.min(delayMs, MAX_TIMER_MS), callback, undefined);
  }

  private handleTick(): void {
    const now = this.elapsedMs;
    // A timer can fire slightly early.
    this.dueTime = this.computeNextDueTime(Math.max(now, this.dueTime));
    this.scheduleTimer(now);
    this.onTick();
  }

  /** A tick that is whole periods late replaces all the ticks that were missed. */
  private computeNextDueTime(now: number): number {
    const { services, period, dueTime } = this;
    if (this.spread === 'wait') return now + period * getRandomBetween(services, 0.5, 1.5);
    const next = dueTime + period * (1 + Math.floor((now - dueTime) / period));
    if (this.spread === 'phase') return next;
    const slotStart = Math.floor(next / period) * period;
    return getRandomBetween(services, Math.max(slotStart, now), slotStart + period);
  }
}

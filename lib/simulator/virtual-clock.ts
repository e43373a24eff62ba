import { MessageChannel } from 'node:worker_threads';
import FastPriorityQueue from 'fastpriorityqueue';
import type { Clock, Timer } from '../core/runtime/clock.js';

const TIMERS_PER_SLICE = 20_000;
/** Exceeds the longest promise chain between two timers, in the engine and in the libraries that it is compared with. */
const MICROTASK_DEPTH = 16;

interface VirtualTimer extends Timer {
  callback: ((argument: never) => void) | undefined;
  readonly argument: unknown;
}

/** Uses a `MessageChannel`, because test runners fake the timers and `setImmediate`. */
function yieldToEventLoop(): Promise<void> {
  const { port1, port2 } = new MessageChannel();
  return new Promise((resolve) => {
    port1.once('close', resolve).once('message', () => port1.close());
    port2.postMessage(undefined);
  });
}

/** A clock of whole milliseconds that jumps from one timer to the next. */
export class VirtualClock implements Clock {
  private time = 0;
  private readonly dueTimes = new FastPriorityQueue<number>((a, b) => a < b);
  private readonly timersByDueTime = new Map<number, VirtualTimer[]>();

  now(): number {
    return this.time;
  }

  /** Rounds `delayMs` as `setTimeout` does. */
  setTimer<T>(delayMs: number, callback: (argument: T) => void, argument: T): Timer {
    return this.scheduleAt(this.time + Math.max(1, Math.trunc(delayMs)), callback, argument);
  }

  setDelay<T>(delayMs: number, callback: (argument: T) => void, argument: T): Timer {
    return this.setTimer(delayMs, callback, argument);
  }

  clearTimer(timer: Timer): void {
    (timer as VirtualTimer).callback = undefined;
  }

  scheduleAt<T>(time: number, callback: (argument: T) => void, argument?: T): Timer {
    const timer: VirtualTimer = { callback, argument };
    this.timersByDueTime.getOrInsertComputed(Math.max(Math.ceil(time), this.time), this.addDueTime).push(timer);
    return timer;
  }

  /** Fires the timers that are due before `endTime`, in slices, so that the process stays responsive. */
  async runUntil(endTime: number, onSliceEnd: () => void): Promise<void> {
    const hasDueTimer = (): boolean => (this.dueTimes.peek() ?? endTime) < endTime;
    while (hasDueTimer()) {
      await yieldToEventLoop();
      for (let firedCount = 0; firedCount < TIMERS_PER_SLICE && hasDueTimer();) {
        firedCount += this.fireNextTimers();
        for (let depth = 0; depth < MICROTASK_DEPTH; depth++) await (undefined as unknown);
      }
      onSliceEnd();
    }
  }

  private readonly addDueTime = (dueTime: number): VirtualTimer[] => {
    this.dueTimes.add(dueTime);
    return [];
  };

  private fireNextTimers(): number {
    this.time = this.dueTimes.poll()!;
    const timers = this.timersByDueTime.get(this.time)!;
    this.timersByDueTime.delete(this.time);
    for (const timer of timers) timer.callback?.(timer.argument as never);
    return timers.length;
  }
}

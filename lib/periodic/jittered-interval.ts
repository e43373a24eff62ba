import { Observable } from 'rxjs';
import { parseField, parseFields } from '../core/options/parse-fields.js';
import type { Duration } from '../core/options/retry-options.js';
import { periodSchema as periodField } from '../core/options/schemas.js';
import { standaloneRuntime } from '../core/runtime/runtime.js';
import { type Spread, spreadSchema, Ticker } from './ticker.js';

export interface JitteredIntervalOptions {
  /** The jitter mode: where in each period the emission falls. Default `'slot'`. */
  spread?: Spread;
}

const NAME = 'jitteredInterval';

/** Emits 0, 1, 2 and so on as RxJS's `interval` does, but at times that differ from one subscriber to the next. */
export function jitteredInterval(period: Duration, options: JitteredIntervalOptions = {}): Observable<number> {
  const milliseconds = parseField(periodField, period, NAME, 'period');
  const { spread = 'slot' } = parseFields<JitteredIntervalOptions>({ spread: spreadSchema }, options, NAME);
  return new Observable((subscriber) => {
    let count = 0;
    const ticker = new Ticker(standaloneRuntime, milliseconds, spread, () => subscriber.next(count++));
    ticker.start();
    return () => ticker.stop();
  });
}

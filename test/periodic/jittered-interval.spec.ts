import { describe, expect, it, jest } from '@jest/globals';
import { map, take } from 'rxjs';
import { jitteredInterval } from '../../lib/index.js';
import { trackObservable, useFakeTimers, useSeededJitter } from '../support/time.js';

useFakeTimers();
useSeededJitter();

const DAY = 86_400_000;
const ticks = (period, spread?) =>
  trackObservable(jitteredInterval(period, { spread }).pipe(map(() => performance.now()))).values;
const getGaps = (times) => times.map((time, index) => time - (times[index - 1] ?? 0));

describe('jitteredInterval', () => {
  it('counts from 0, and leaves no timer when it is unsubscribed', () => {
    const result = trackObservable(jitteredInterval('1s').pipe(take(3)));
    jest.advanceTimersByTime(3000);
    expect(result.values).toEqual([0, 1, 2]);
    expect(jest.getTimerCount()).toBe(0);
  });

  it('ticks once in each period by default, at a new offset each time', () => {
    const times = ticks('1s');
    jest.advanceTimersByTime(499_999);
    expect(times.map((time) => Math.floor(time / 1000))).toEqual([...Array(500).keys()]);
    expect(new Set(times.map((time) => time % 1000)).size).toBeGreaterThan(300);
  });

  it("waits x0.5 to x1.5 with 'wait', the first time too", () => {
    const fleet = Array.from({ length: 200 }, () => ticks('1s', ' Wait'));
    jest.advanceTimersByTime(5000);
    for (const gaps of [fleet.map(([first]) => first), fleet.flatMap(getGaps)]) {
      expect([Math.min(...gaps), Math.max(...gaps)].map((gap) => Math.round(gap / 100))).toEqual([5, 15]);
    }
  });

  it("keeps one random offset with 'phase'", () => {
    const fleet = Array.from({ length: 20 }, () => ticks('1s', 'phase'));
    jest.advanceTimersByTime(99_999);
    for (const times of fleet) expect(getGaps(times).slice(1)).toEqual(Array(99).fill(1000));
    expect(new Set(fleet.map(([first]) => first)).size).toBeGreaterThan(15);
  });

  it('keeps 10,000 clients that start together under 1.25 times the mean, from the first period', () => {
    jest.setSystemTime(123_456);
    const fleet = Array.from({ length: 10_000 }, () => ticks('300s'));
    jest.advanceTimersByTime(599_999);
    const buckets = Array(60).fill(0);
    for (const time of fleet.flat()) buckets[Math.floor(time / 10_000)]++;
    expect(Math.max(...buckets) / (20_000 / 60)).toBeLessThanOrEqual(1.25);
  });

  it('honours a period above the longest timer', () => {
    const times = ticks('100d');
    jest.advanceTimersByTime(1000 * DAY - 1);
    expect(times.map((time) => Math.floor(time / (100 * DAY)))).toEqual([...Array(10).keys()]);
  });

  it.each([DAY, -DAY])('ignores a jump of the wall clock by %i ms', (jump) => {
    const times = ticks('1s');
    jest.advanceTimersByTime(5000);
    jest.setSystemTime(Date.now() + jump);
    jest.advanceTimersByTime(4999);
    expect(times).toHaveLength(10);
  });

  it.each(['slot', 'wait', 'phase'])('merges the ticks that a frozen process missed, with %s', (spread) => {
    const result = trackObservable(jitteredInterval('1s', { spread: spread as any }));
    const now = performance.now.bind(performance);
    jest.spyOn(performance, 'now').mockImplementation(() => now() + 60_000);
    jest.advanceTimersByTime(1500);
    expect(result.values.length).toBeLessThanOrEqual(3);
    jest.advanceTimersByTime(20_000);
    expect(result.values.length).toBeGreaterThanOrEqual(17);
  });

  it.each([[0], [-1], [Infinity], ['often'], [undefined], ['1s', { spread: 'even' }], ['1s', { jitter: 1 }]])(
    'rejects %p',
    (...args) => {
      expect(() => jitteredInterval(...(args as [any]))).toThrow(/^jitteredInterval: /);
    },
  );
});

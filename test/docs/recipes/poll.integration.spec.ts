import { expect, it, jest } from '@jest/globals';
import { RetryResultError } from '../../../lib/index.js';
import { createHttpError, neverSettle } from '../../support/failures.js';
import { advanceTime, runTimersAndTrack, trackPromise, useFakeTimers } from '../../support/time.js';
import { loadRecipe, startRecipeApplication } from './load-recipe.js';

const { Reports, ReportsApi } = await loadRecipe('poll-until-ready');
const building = { state: 'building' };
useFakeTimers();

async function startReports() {
  const get = jest.fn<(...args) => Promise<unknown>>().mockResolvedValue(building);
  return { get, reports: (await startRecipeApplication([Reports], ReportsApi, { get })).get(Reports) };
}

it.each(['ready', 'failed'])('keeps polling after a 502 and a timeout until the report is %s', async (state) => {
  const { get, reports } = await startReports();
  for (let poll = 0; poll < 6; poll++) get.mockResolvedValueOnce(building);
  get.mockRejectedValueOnce(createHttpError(502)).mockImplementationOnce(neverSettle).mockResolvedValueOnce({ state });
  expect((await runTimersAndTrack(reports.whenFinished('a'))).value).toEqual({ state });
  expect(get).toHaveBeenCalledTimes(9);
  expect(get.mock.calls[7]![1].aborted).toBe(true);
});

it('throws RetryResultError with the last report after 5 minutes', async () => {
  const { reports } = await startReports();
  const startTime = performance.now();
  const { error, at } = await runTimersAndTrack(reports.whenFinished('a'));
  expect(error).toBeInstanceOf(RetryResultError);
  expect(error.lastResult).toBe(building);
  expect(at - startTime).toBeGreaterThanOrEqual(290_000);
  expect(at - startTime).toBeLessThanOrEqual(300_000);
});

it("stops when the caller's signal aborts", async () => {
  const { reports } = await startReports();
  const caller = new AbortController();
  const call = trackPromise(reports.whenFinished('a', caller.signal));
  await advanceTime(20_000);
  caller.abort();
  await advanceTime(0);
  expect(call.error).toBe(caller.signal.reason);
  expect(jest.getTimerCount()).toBe(0);
});

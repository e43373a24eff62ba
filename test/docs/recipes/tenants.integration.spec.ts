import { expect, it } from '@jest/globals';
import { createHttpError } from '../../support/failures.js';
import { advanceTime, runTimersAndTrack, sleep, trackPromise, useFakeTimers } from '../../support/time.js';
import { loadRecipe, startRecipeApplication } from './load-recipe.js';

const { Contacts, CrmApi, CrmPolicy } = await loadRecipe('per-tenant-limits');
useFakeTimers();

/** Requests of the tenant 'noisy' call `respond`. Those of other tenants succeed immediately. */
async function startContacts(respond: () => Promise<unknown>) {
  const noisyRequests: number[] = [];
  async function contact(tenant, id) {
    if (tenant !== 'noisy') return id;
    noisyRequests.push(id);
    return respond();
  }
  const contacts = (await startRecipeApplication([Contacts, CrmPolicy], CrmApi, { contact })).get(Contacts);
  const startCalls = (length) => Array.from({ length }, (_, id) => trackPromise(contacts.find('noisy', id)));
  return { contacts, startCalls, noisyRequests };
}

it("isolates other tenants from one tenant's queue", async () => {
  const { contacts, startCalls, noisyRequests } = await startContacts(() => sleep(1000));
  const calls = startCalls(106);
  expect(await contacts.find('quiet', 7)).toBe(7);
  // shareRetryAfter admits four attempts until the first response, and the concurrency limit applies after that.
  expect(noisyRequests).toHaveLength(4);
  await advanceTime(1000);
  expect(noisyRequests).toHaveLength(4 + 5);
  await advanceTime(30_000);
  expect(calls.pop().error).toMatchObject({ name: 'CallRejectedError', reason: 'queue-full' });
  expect(calls.filter(({ state }) => state === 'resolved')).toHaveLength(105);
});

it("opens only the failing tenant's circuit breaker", async () => {
  const { contacts, startCalls } = await startContacts(() => Promise.reject(createHttpError(503)));
  startCalls(30);
  await advanceTime(100);
  await expect(contacts.find('noisy', 1)).rejects.toMatchObject({ reason: 'circuit-open' });
  expect(await contacts.find('quiet', 7)).toBe(7);
});

it('delays only the throttled tenant', async () => {
  const errors = [createHttpError(429, 'get', { 'retry-after': '30' })];
  const { contacts, startCalls, noisyRequests } = await startContacts(async () => {
    if (errors.length > 0) throw errors.pop();
    return 'found';
  });
  startCalls(1);
  await advanceTime(100);
  const later = contacts.find('noisy', 2);
  expect(await contacts.find('quiet', 7)).toBe(7);
  await advanceTime(29_000);
  expect(noisyRequests).toEqual([0]);
  expect((await runTimersAndTrack(later)).value).toBe('found');
});

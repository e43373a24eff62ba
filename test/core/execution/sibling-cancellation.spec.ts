import { expect, it } from '@jest/globals';
import { defer, firstValueFrom, NEVER, throwError } from 'rxjs';
import { backoffRetry, RetryPolicy } from '../../../lib/index.js';
import { createHttpError } from '../../support/failures.js';
import { advanceTime, trackPromise, useFakeTimers } from '../../support/time.js';

useFakeTimers();

it('does not start a queued retry with the permit that a cancelled sibling call releases', async () => {
  const inner = new RetryPolicy({ concurrency: 1, idempotent: true, jitter: 'none', budget: false });
  const attemptCounts = [0, 0];
  const callInner = (index: number) => {
    const source = defer(() => (++attemptCounts[index] === 1 ? throwError(() => createHttpError(503)) : NEVER));
    return firstValueFrom(source.pipe(backoffRetry(inner)));
  };
  const outer = new RetryPolicy({ maxAttempts: 1, attemptTimeout: '10s' });
  const call = trackPromise(outer.execute(() => Promise.all([callInner(0), callInner(1)])));
  await advanceTime(9000);
  expect(attemptCounts).toEqual([2, 1]);
  await advanceTime(2000);
  expect([call.state, attemptCounts]).toEqual(['rejected', [2, 1]]);
});

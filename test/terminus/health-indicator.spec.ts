import { describe, expect, it } from '@jest/globals';
import { HealthCheckService, TerminusModule } from '@nestjs/terminus';
import { readFileSync } from 'node:fs';
import { RetryControl, RetryModule, RetryService } from '../../lib/index.js';
import { RetryHealthIndicator } from '../../lib/terminus/index.js';
import { startApplication } from '../support/applications.js';
import { createFailingOperation, createFailure } from '../support/failures.js';

const { version } = JSON.parse(readFileSync('node_modules/@nestjs/terminus/package.json', 'utf8'));
const [DEGRADED_ENTRY, DEGRADED_CHECK] = parseInt(version) >= 12 ? ['degraded', 'degraded'] : ['up', 'ok'];

async function startWithIndicator(mail = {}) {
  const app = await startApplication({
    imports: [RetryModule.forRoot({ defaults: { maxAttempts: 1 }, policies: { mail, db: {} } }), TerminusModule],
    providers: [RetryHealthIndicator],
  });
  const policy = app.get(RetryService).policy('mail');
  return {
    app,
    policy,
    checkHealth: (options?) => app.get(HealthCheckService).check([() => app.get(RetryHealthIndicator).check(options)]),
    failCalls: async (count, kind = 'transient') => {
      const operation = createFailingOperation(() => createFailure(kind));
      for (let index = 0; index < count; index++) await policy.execute(operation).catch(() => {});
    },
  };
}

const UP = { status: 'up', degraded: false };
const DEGRADED = {
  status: DEGRADED_CHECK,
  error: {},
  info: { mail: { status: DEGRADED_ENTRY, degraded: true }, db: UP },
};

describe('RetryHealthIndicator', () => {
  it('reports a policy as degraded after 3 consecutive failures, and as up after a success', async () => {
    const { policy, checkHealth, failCalls } = await startWithIndicator();
    await failCalls(2);
    expect(await checkHealth()).toMatchObject({ status: 'ok', info: { mail: { ...UP, failuresInARow: 2 }, db: UP } });
    await failCalls(1);
    expect(await checkHealth()).toMatchObject(DEGRADED);
    await policy.execute(() => 'ok');
    expect(await checkHealth()).toMatchObject({ status: 'ok', info: { mail: UP } });
  });

  it("does not count errors that are the caller's fault", async () => {
    const { checkHealth, failCalls } = await startWithIndicator();
    await failCalls(5, 'permanent');
    expect(await checkHealth()).toMatchObject({ status: 'ok', info: { mail: UP } });
  });

  it('reports an open circuit as degraded, below the failure threshold too', async () => {
    const { checkHealth, failCalls } = await startWithIndicator({ circuitBreaker: { minCalls: 1 } });
    await failCalls(1);
    expect(await checkHealth()).toMatchObject(DEGRADED);
  });

  it('reports a paused policy as degraded', async () => {
    const { app, checkHealth } = await startWithIndicator();
    app.get(RetryControl).apply({ policy: 'mail', pause: '1m' });
    expect(await checkHealth()).toMatchObject(DEGRADED);
  });

  it('takes a list of policies and a threshold', async () => {
    const { checkHealth, failCalls } = await startWithIndicator();
    await failCalls(1);
    expect(await checkHealth({ failureThreshold: '1' })).toMatchObject(DEGRADED);
    expect(Object.keys((await checkHealth({ policies: ['db'] })).details)).toEqual(['db']);
  });

  it.each([
    [{ policies: ['mial'] }, 'no policy is named "mial". Use one of: "mail", "db".'],
    [{ policies: 'mail' }, 'Use a list of policy names'],
    [{ failureThreshold: 0 }, 'failureThreshold is 0'],
  ])('rejects %j', async (options, message) => {
    const { app } = await startWithIndicator();
    expect(() => app.get(RetryHealthIndicator).check(options)).toThrow(message);
  });
});

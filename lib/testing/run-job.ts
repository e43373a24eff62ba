import type { INestApplicationContext } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { RetryConfigError } from '../core/errors.js';
import { ApplicationState } from '../nest/application-state.js';
import { formatNames } from '../nest/policy.registry.js';
import { RetryLifecycle } from '../nest/retry-lifecycle.js';

export async function runJob(app: INestApplicationContext, name: string): Promise<void> {
  if (typeof app?.get !== 'function') {
    throw new RetryConfigError("runJob needs the application or testing module first: runJob(app, 'Class.method').");
  }
  const { container } = ApplicationState.getOrCreate(app.get(ModulesContainer));
  const lifecycle = container.getProviders(RetryLifecycle)[0]?.instance as RetryLifecycle | undefined;
  if (!lifecycle) throw new RetryConfigError('runJob needs a module that imports RetryModule.forRoot().');
  // Jobs are found at start-up, which a bare compile() does not run.
  await lifecycle.validate();
  const job = lifecycle.jobs.get(name);
  if (job) return job.runOnce();
  throw new RetryConfigError(`No periodic job is named "${name}". Use one of: ${formatNames(lifecycle.jobs.keys())}.`);
}

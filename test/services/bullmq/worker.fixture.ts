// A worker process that the tests kill. Jobs named 'fail' throw. Others send their id and key, and never settle.
import { createPostgresBackend, Worker } from 'bullmq';
import { bullmqRetry } from '../../../lib/bullmq/index.js';
import { RetryPolicy } from '../../../lib/core/policy/retry-policy.js';

const { backend, connection, queueName, policyOptions, concurrency } = JSON.parse(process.argv[2]!);
const retry = bullmqRetry(new RetryPolicy(policyOptions));

new Worker(
  queueName,
  (job) =>
    retry.run(job, ({ idempotencyKey }) => {
      if (job.name === 'fail') throw new Error('boom');
      process.send!({ id: job.id, idempotencyKey });
      return new Promise(() => {});
    }),
  { connection, concurrency, lockDuration: 1000, skipStalledCheck: true },
  backend === 'PostgreSQL' ? (createPostgresBackend as any) : undefined,
);
process.send!('ready');
process.on('disconnect', () => process.exit());

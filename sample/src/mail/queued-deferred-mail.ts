import { InjectQueue, Processor, WorkerHost } from '@nestjs/bullmq';
import { ConfigService } from '@nestjs/config';
import type { Job, Queue } from 'bullmq';
import { Retryable, RetryService } from 'nestjs-safe-retry';
import { type BullmqRetry, bullmqRetry } from 'nestjs-safe-retry/bullmq';
import { getGreylistDelay } from './greylist-delay.js';
import type { DeferredMail, Mail } from './mail.js';
import { SmtpClient } from './smtp.client.js';

export const DEFERRED_MAIL = 'deferred-mail';

/** Deferred mail waits in Redis, under the same policy, and outlives this process. */
@Processor(DEFERRED_MAIL)
export class QueuedDeferredMail extends WorkerHost implements DeferredMail {
  private readonly retry: BullmqRetry;
  private readonly delay: number;

  constructor(
    @InjectQueue(DEFERRED_MAIL) private readonly queue: Queue<Mail>,
    private readonly smtp: SmtpClient,
    retry: RetryService,
    config: ConfigService,
  ) {
    super();
    this.retry = bullmqRetry(retry.policy('greylist'));
    this.delay = getGreylistDelay(config);
  }

  /** While Redis is down, BullMQ waits indefinitely, so the request needs a timeout. */
  @Retryable({ name: 'queue', maxAttempts: 1, attemptTimeout: '3s' })
  async add(mail: Mail): Promise<void> {
    await this.queue.add('send', mail, { delay: this.delay, removeOnComplete: true, removeOnFail: 1000 });
  }

  async process(job: Job<Mail>): Promise<void> {
    await this.retry.run(job, () => this.smtp.send(job.data));
  }
}
